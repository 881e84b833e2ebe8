"""`forge init`, `forge doctor` and `forge demo`."""
