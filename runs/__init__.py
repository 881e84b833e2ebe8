"""Creates and pins a run, runs its steps and effects, and exports its work."""
