"""Builds a conversation's first prompt."""
