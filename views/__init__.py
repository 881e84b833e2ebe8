"""Read models. They join what the store holds, and never change anything."""
