"""The way out of a sandbox: a proxy in the worker, and the rule that it applies."""
