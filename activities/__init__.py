"""Temporal activities: run a station, apply an effect, record events."""
