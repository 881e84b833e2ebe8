"""The pure core of a run: its state, the fold of its events, and the decisions that follow."""
