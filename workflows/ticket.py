"""The `ForgeTicket` workflow. It connects Temporal's start, signals, queries and cancel to the run's driver."""

import asyncio
from collections.abc import Sequence
from typing import Any

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from contracts.commands import Cancel
from contracts.run import FINISHED, StartRequest, StoredRun
from workflows.driver import RunDriver
from workflows.inputs import NO_PAYLOAD, decode_command, decode_start
from workflows.kernel.state import State
from workflows.temporal_runtime import TemporalRuntime
from workflows.visibility import status_query


# A start with several inputs raises TypeError before any code here can refuse it.
@workflow.defn(name="ForgeTicket", failure_exception_types=[TypeError])
class ForgeTicket:
    def __init__(self) -> None:
        self._runtime = TemporalRuntime()
        self._driver = RunDriver(self._runtime)

    @workflow.run
    async def run(self, payload: RawValue = NO_PAYLOAD) -> dict[str, Any]:
        # The driver has a task of its own, so that Temporal's Cancel becomes a command and interrupts nothing.
        driving = asyncio.create_task(self._drive(decode_start(payload)))
        try:
            state = await asyncio.shield(driving)
        except asyncio.CancelledError:
            self._driver.send(Cancel(id="temporal-cancel", actor="Temporal"))
            await driving
            raise
        if state.status == "failed":
            raise ApplicationError(state.reason or "The run failed.", non_retryable=True)
        return status_query(state)

    @workflow.signal(dynamic=True)
    def command(self, name: str, payloads: Sequence[RawValue]) -> None:
        """It takes raw payloads, because the SDK drops a signal that it cannot decode and leaves no record."""
        self._driver.send(decode_command(name, payloads))

    @workflow.query
    def state(self) -> State | None:
        return self._driver.queried_state

    @workflow.query
    def status(self) -> dict[str, Any]:
        queried_state = self._driver.queried_state
        return (
            status_query(queried_state)
            if queried_state
            else {"status": "running", "reason": "Starting.", "waiting": []}
        )

    async def _drive(self, start: StoredRun | StartRequest) -> State:
        if isinstance(start, StartRequest):
            start = await self._runtime.admit_run(start)
        state = await self._runtime.load_run(start.run_id)
        await self._runtime.look_for_search_attributes()
        state = await self._driver.run(state)
        if state.status not in FINISHED:
            workflow.continue_as_new(start)
        return state
