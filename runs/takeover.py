"""Gives a dead worker's work to other workers, without waiting for a heartbeat's timeout or the end of a lease.

1. A worker or gateway is present while it holds a lock that ends with its process. A stall does not release it.
2. Each heartbeat names its process and its attempt. Each lease and claim in the store names its process too.
3. An absent process's claims on deliveries are ended, since reading a ticket twice does no harm.
4. A dead process's leases are ended, and its attempts are failed. Temporal then retries them.
5. A live process is absent from PostgreSQL while it reconnects. So there it counts as dead only if it has an activity
   whose heartbeats have stopped.

A worker that is frozen, or whose machine is lost, stays present. It is left to the timeouts.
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
        """Looks for abandoned work whenever a process has gone, and after an outage of the store. It never returns."""
        must_look = look_at_once
        before: set[int] = set()
        async with asyncio.TaskGroup() as rescues:
            while True:
                if present := await self._who_is_present():
                    gone = before - present
                    is_rescuer = worker_id() in sorted(present)[:RESCUERS]
                    if must_look or (gone and is_rescuer):
                        rescues.create_task(self._rescue_everywhere(gone))
                must_look = not present
                before = present
                await asyncio.sleep(WATCH_SECONDS)

    async def rescue(self, workflow_ids: Iterable[str], gone: Set[int] = frozenset()) -> None:
        """Frees the work of those who are absent, among `gone` and the workers of these workflows.

        If the store or Temporal is away, that work is left to the timeouts.
        """
        with suppress(StoreUnavailable, InfrastructureError):
            running = await self._activities_of(workflow_ids)
            at_work = _workers_of(running)
            present = await self.presence.attend()  # read second, so that a worker that has just started is in it
            absent = (at_work | gone) - present
            if not absent:
                return
            await self.held_work.end_claims(absent)
            dead = absent if self.presence.is_certain else await self._silent_among(absent & at_work, running)
            await self.held_work.end_leases(dead)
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

    async def _silent_among(self, workers: set[int], running: set[RunningActivity]) -> set[int]:
        """Those that are still absent after a wait, with an activity that has neither beaten nor ended meanwhile."""
        await asyncio.sleep(SILENCE_SECONDS)
        later = await self._activities_of({each.workflow_id for each in running if each.heartbeat.worker in workers})
        silent = _workers_of(later & running) - _workers_of(later - running)
        return (workers & silent) - await self.presence.attend()

    async def _activities_of(self, workflow_ids: Iterable[str]) -> set[RunningActivity]:
        return {activity for each in workflow_ids for activity in await self.activities.of(each)}

    async def _who_is_present(self) -> set[int]:
        """Empty while the store is away."""
        with suppress(StoreUnavailable):
            return await self.presence.attend()
        return set()


def _workers_of(activities: set[RunningActivity]) -> set[int]:
    return {each.heartbeat.worker for each in activities}
