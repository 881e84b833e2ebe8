"""Nodes that create and close tickets."""
