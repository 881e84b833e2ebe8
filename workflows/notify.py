"""Keeping a run's ticket up to date beside its steps. Whatever is recorded during one telling goes into the next."""

import asyncio
from collections.abc import Callable

from temporalio import workflow
from temporalio.exceptions import ActivityError

from workflows import calls
from workflows.kernel.state import State


class Announcer:
    def __init__(self) -> None:
        self._told, self._waits = 0, 0
        self._task: asyncio.Task[None] | None = None

    @property
    def busy(self) -> bool:
        return self._task is not None

    def follow(self, state: State, when_done: Callable[[], None], *, may_start: bool) -> None:
        if state.spec.ticket and may_start and not self.busy and self._told < state.number:
            self._task = asyncio.create_task(self._tell(state, when_done))

    async def _tell(self, state: State, when_done: Callable[[], None]) -> None:
        try:
            if wait := await calls.announce(state.spec.run_id):
                self._waits += 1
                await workflow.sleep(calls.back_off(wait, self._waits), summary="the ticket cannot be written yet")
            else:
                self._told, self._waits = state.number, 0
        except ActivityError:  # a bug must not hold up the run; its next event tries again
            self._told = state.number
        finally:
            self._task = None
            when_done()
