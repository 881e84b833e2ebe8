"""A definition as a graph: its includes, its validation and its diagram."""
