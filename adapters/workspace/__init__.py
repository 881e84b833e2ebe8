"""Workspaces: private checkouts that equal a fresh clone, and the snapshots of what changes in them."""
