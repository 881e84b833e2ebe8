"""A sandbox's network access: a proxy in the worker, and the rule that it applies."""
