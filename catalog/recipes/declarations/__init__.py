"""Reads what a repository declares about its own setup: CI jobs, development containers, tox, nox and pre-commit."""
