"""The embedded worker: how a command works on a run when no other process does."""
