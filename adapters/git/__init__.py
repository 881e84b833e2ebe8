"""Git on the host. It runs no hook, filter or setting that a repository or a model supplied."""
