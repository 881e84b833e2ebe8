"""A new worker's part in a rolling upgrade: it takes no work until the store can be migrated."""

import asyncio

from adapters.store.database import Database
from contracts.errors import MigrationBlocked, StoreUnavailable
from forge.terminal import say

LOOK_SECONDS = 0.5
AFTER_AN_OUTAGE_SECONDS = 70  # an idle older worker connects again within a minute


async def stand_by(database: Database) -> None:
    """Returns once the store is migrated. If the store is down from the start, the work waits for it instead."""
    last_said = None
    while True:
        try:
            await database.in_thread(database.ensure_migrated)
            return
        except MigrationBlocked as error:
            reason = str(error)
            seconds = LOOK_SECONDS
        except StoreUnavailable as error:
            if last_said is None:
                return
            reason = str(error)
            seconds = AFTER_AN_OUTAGE_SECONDS
        if reason != last_said:
            say(f"This worker stands by. {reason}")
            last_said = reason
        await asyncio.sleep(seconds)
