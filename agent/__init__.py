"""The tool loop and its collaborators: memory, budgets and the plugin host."""
