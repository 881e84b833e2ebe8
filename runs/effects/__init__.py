"""Applies, replays and reconciles writes to the outside world."""
