"""Runs a repository's checks, and reads their results."""
