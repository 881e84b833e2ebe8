"""The interfaces through which Forge reaches the world, with the values that they take and return."""
