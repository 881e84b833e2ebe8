"""The implementations of the ports: models, trackers, code hosts, git, sandboxes, the store and embedded programs."""
