"""Nodes that inspect a change without a model: guards wait for a person, and routers choose an edge."""
