"""The pure kernel, and the thin Temporal workflow that drives it."""
