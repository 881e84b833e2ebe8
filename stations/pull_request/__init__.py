"""Nodes that deliver a branch and follow its pull request until it is merged."""
