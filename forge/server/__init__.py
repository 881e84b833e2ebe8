"""The processes that stay up: the worker's service loops, the gateway and the console."""
