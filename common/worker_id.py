"""The number by which workers and gateways know this process."""

import secrets
from functools import cache


@cache
def worker_id() -> int:
    return secrets.randbits(31)
