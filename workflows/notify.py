"""Keeps a run's ticket up to date, beside the run's steps."""

import asyncio
from collections.abc import Callable

from workflows.kernel.state import State
from workflows.runtime import ActivityFailed, Runtime, back_off


class TicketUpdates:
    """One update runs at a time. Events that are recorded during an update go into the next."""

    def __init__(self, runtime: Runtime, on_done: Callable[[], None]) -> None:
        self._runtime = runtime
        self._on_done = on_done
        self._last_event_sent = 0
        self._waits = 0
        self._task: asyncio.Task[None] | None = None

    @property
    def busy(self) -> bool:
        return self._task is not None

    def start_if_due(self, state: State) -> None:
        if state.spec.ticket and not self.busy and self._last_event_sent < state.number:
            self._task = asyncio.create_task(self._update(state))

    async def _update(self, state: State) -> None:
        try:
            result = await self._runtime.announce(state.spec.run_id)
            if result.wait:
                self._waits += 1
                delay = back_off(result.wait, self._waits, self._runtime.random())
                await self._runtime.sleep(delay, "the ticket cannot be written yet")
            else:
                self._last_event_sent = state.number
                self._waits = 0
        except ActivityFailed:  # a bug must not hold up the run, whose next event tries again
            self._last_event_sent = state.number
        finally:
            self._task = None
            self._on_done()
