"""Nodes that change a repository and check the change."""
