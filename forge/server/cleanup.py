"""Cleaning up. Every worker does it hourly for its own machine, and one of them daily for the store."""

from datetime import UTC, datetime, timedelta

from forge.session import Session

DELIVERIES_KEPT = timedelta(days=7)
_CURSOR = "tidied"


async def tidy(session: Session, *, now: bool = False) -> int:
    """Returns how many blobs went."""
    store, moment = session.services.store, datetime.now(UTC)
    await session.services.sweep()
    last = await store.inbox.cursor(_CURSOR)
    if not now and last and moment - last < timedelta(days=1):
        return 0
    await store.inbox.receive([], (_CURSOR, moment))
    await store.upkeep.forget_deliveries(moment - DELIVERIES_KEPT)
    return await store.upkeep.remove_blobs(moment - timedelta(days=session.settings.memory.keep_days))
