"""Temporal's activity definitions. Each is a few lines over `runs/` or `tickets/`."""
