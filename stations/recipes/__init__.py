"""Finds the recipe that runs a repository's tests. A run does this before its first step that needs a sandbox."""
