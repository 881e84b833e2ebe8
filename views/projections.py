"""Keeps folds of runs' events up to date, so that each event is read and folded once."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

from cachetools import LRUCache

from contracts.events import Event
from contracts.ports.store import Runs
from workflows.kernel.state import State

RUNS_KEPT = 500
MAX_EVENTS_ON_THE_LOOP = 20  # more are folded on a thread, so that heartbeats and requests go on meanwhile


# Tools can fill the event loop's default pool for minutes.
_THREADS = ThreadPoolExecutor(2, thread_name_prefix="forge-fold")

Result = TypeVar("Result")


class Projection(Generic[Result]):
    def __init__(self, runs: Runs, fold: Callable[[Sequence[Event], Result | None], Result]) -> None:
        """`fold` must leave the earlier result as it is."""
        self._runs = runs
        self._fold = fold
        self._latest: LRUCache[str, tuple[Event, Result]] = LRUCache(RUNS_KEPT)  # each with the last event in it

    async def of(self, run_id: str) -> Result:
        events, earlier = await self._new_events(run_id)
        if len(events) > MAX_EVENTS_ON_THE_LOOP:
            result = await asyncio.get_running_loop().run_in_executor(_THREADS, self._fold, events, earlier)
        else:
            result = self._fold(events, earlier)
        if events:
            self._latest[run_id] = events[-1], result
        return result

    async def _new_events(self, run_id: str) -> tuple[list[Event], Result | None]:
        """The last event is read again, because a store that was restored from a backup may no longer have it."""
        if run_id in self._latest:
            last, earlier = self._latest[run_id]
            events = await self._runs.events(run_id, after=last.number - 1)
            if events[:1] == [last]:
                return events[1:], earlier
        return await self._runs.events(run_id), None


RunStates = Projection[State]
