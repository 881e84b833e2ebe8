"""Runs one attempt at a step: its throttle, its journal and the controls that its agent obeys."""
