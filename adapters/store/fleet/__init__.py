"""What the processes that share a store know of each other."""
