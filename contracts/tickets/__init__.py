"""Values that describe trackers and code hosts, and what Forge has seen on them."""
