"""Nodes that work out what to do, and ask a person to approve it."""
