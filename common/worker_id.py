"""The number by which other processes know this one."""

import secrets
from functools import cache


@cache
def worker_id() -> int:
    return secrets.randbits(31)
