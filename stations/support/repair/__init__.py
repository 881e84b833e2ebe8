"""The bounded repair of failing checks."""
