"""Keeps folds of runs' events up to date, so that each event is read and folded once."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Generic, Protocol, TypeVar

from contracts.events import Event
from contracts.ports.store import Runs
from workflows.kernel.state import State

RUNS_KEPT = 500
MAX_EVENTS_ON_THE_LOOP = 20  # more are folded on a thread, so that heartbeats and requests go on meanwhile


class Folded(Protocol):
    @property
    def number(self) -> int:
        """The number of the last event in it."""


Result = TypeVar("Result", bound=Folded)


class Projection(Generic[Result]):
    def __init__(self, runs: Runs, fold: Callable[[Sequence[Event], Result | None], Result]) -> None:
        """`fold` must leave the earlier result as it is."""
        self._runs = runs
        self._fold = fold
        self._latest: OrderedDict[str, Result] = OrderedDict()

    async def of(self, run_id: str) -> Result:
        known = self._latest.get(run_id)
        if known and await self._runs.length(run_id) < known.number:  # the store was restored from a backup
            known = None
        events = await self._runs.events(run_id, after=known.number if known else 0)
        if len(events) > MAX_EVENTS_ON_THE_LOOP:
            result = await asyncio.to_thread(self._fold, events, known)
        else:
            result = self._fold(events, known)
        self._latest[run_id] = result
        self._latest.move_to_end(run_id)
        if len(self._latest) > RUNS_KEPT:
            self._latest.popitem(last=False)
        return result


RunStates = Projection[State]
