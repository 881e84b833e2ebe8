"""Workbenches: a workspace, the output of its setup, its services, and the one sandbox that its commands enter."""
