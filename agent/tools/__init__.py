"""What a model can call: the tool protocol, grants, and plugins."""
