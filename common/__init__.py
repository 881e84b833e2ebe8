"""Helpers for text, Markdown, names and telemetry. They know nothing of runs."""
