"""What reaches the world: models, git, sandboxes, the store and the programs that Forge starts."""
