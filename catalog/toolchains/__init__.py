"""Detects a repository's setup and checks from its files."""
