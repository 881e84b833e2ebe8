"""Gives a dead worker's work to other workers, without waiting for a heartbeat's timeout or the end of a lease.

1. A worker is present while it holds a lock that is released when its process dies. A stall does not release it.
2. Each heartbeat names its worker and its attempt, and each lease in the store names its worker.
3. An absent worker's leases are ended, and its attempts are failed. Temporal then retries them.
4. A live worker is absent from PostgreSQL while it reconnects. So there it must stay absent, and send no heartbeat.

A worker that is frozen or cut off stays present, and is left to the timeouts.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterable, Set
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from common.worker_id import worker_id
from contracts.errors import InfrastructureError, StoreUnavailable
from contracts.ports.takeover import HeldWork, Presence, RunningActivities, RunningActivity

WATCH_SECONDS = 0.3
SILENCE_SECONDS = 1.5  # a live activity's heartbeats reach Temporal once a second
RESCUERS = 3  # how many workers look for what a dead one left; more than one, in case the first is frozen
LATEST = 20  # how many of the runs that stopped last, and of the workflows that started last, are looked at

log = logging.getLogger("forge.takeover")


@dataclass(frozen=True)
class Takeover:
    presence: Presence
    activities: RunningActivities
    held_work: HeldWork

    @asynccontextmanager
    async def present(self) -> AsyncIterator[None]:
        """Enter it before this process takes any work, and leave it after the last."""
        try:
            await self._who_is_present()
            yield
        finally:
            await self.presence.leave()

    async def watch(self, *, look_at_once: bool) -> None:
        """Looks for abandoned work whenever a worker has gone, and after an outage of the store. It never returns."""
        before: set[int] | None = None if look_at_once else set()
        async with asyncio.TaskGroup() as rescues:
            while True:
                present = await self._who_is_present()
                if present:
                    gone = (before or set()) - present
                    if before is None or (gone and worker_id() in sorted(present)[:RESCUERS]):
                        rescues.create_task(self._rescue_everywhere(gone))
                before = present
                await asyncio.sleep(WATCH_SECONDS)

    async def rescue(self, workflow_ids: Iterable[str], gone: Set[int] = frozenset()) -> None:
        """Frees the work of the dead among `gone` and the workers of these workflows.

        If the store or Temporal is away, that work is left to the timeouts.
        """
        with suppress(StoreUnavailable, InfrastructureError):
            running = await self._activities_of(workflow_ids)
            dead = await self._dead_among(gone | _workers_of(running), running)
            if dead:
                await self.held_work.release(dead)
            for activity in running:
                worker = activity.heartbeat.worker
                if worker in dead and await self.activities.give_up(activity):
                    log.info("Worker %d has died. Another carries on %s.", worker, activity.workflow_id)

    async def _rescue_everywhere(self, gone: set[int]) -> None:
        try:
            workflow_ids = set(await self.held_work.workflows(LATEST))
            with suppress(InfrastructureError):  # a cluster can be unable to list workflows, and still run them
                workflow_ids.update(await self.activities.new_workflows(LATEST))
            await self.rescue(workflow_ids, gone)
        except Exception as error:  # it must not stop this worker
            log.error("%s", error, exc_info=not isinstance(error, StoreUnavailable))

    async def _dead_among(self, workers: Set[int], running: set[RunningActivity]) -> Set[int]:
        """Call it after reading `running`, so that a worker that has just started is found present."""
        absent = workers - await self.presence.attend()
        if not absent or self.presence.is_certain:
            return absent
        await asyncio.sleep(SILENCE_SECONDS)
        theirs = {each.workflow_id for each in running if each.heartbeat.worker in absent}
        heard = _workers_of(await self._activities_of(theirs) - running)
        return absent - heard - await self.presence.attend()

    async def _activities_of(self, workflow_ids: Iterable[str]) -> set[RunningActivity]:
        return {activity for each in workflow_ids for activity in await self.activities.of(each)}

    async def _who_is_present(self) -> set[int] | None:
        with suppress(StoreUnavailable):
            return await self.presence.attend()
        return None


def _workers_of(activities: set[RunningActivity]) -> set[int]:
    return {each.heartbeat.worker for each in activities}
