"""Cleans up. Every worker does this hourly for its own machine, and one of them daily for the store."""

from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta

from adapters.store import SqlStore

INBOX_KEPT = timedelta(days=7)
_CURSOR = "tidied"


async def clean_up(
    store: SqlStore, sweep: Callable[[], Awaitable[None]], keep_days: int, *, force: bool = False
) -> int:
    """Returns how many blobs it removed. `force` cleans the store even if that has been done today."""
    now = datetime.now(UTC)
    await sweep()
    last = await store.inbox.cursor(_CURSOR)
    if not force and last and now - last < timedelta(days=1):
        return 0
    await store.inbox.receive([], (_CURSOR, now))
    await store.upkeep.forget_deliveries(now - INBOX_KEPT)
    return await store.upkeep.remove_blobs(now - timedelta(days=keep_days))
