"""Loads a run for its workflow, and records the workflow's new events."""

from dataclasses import dataclass

from contracts.errors import BadInput, InvariantViolation
from contracts.events import RunHalted
from contracts.ports.store import Runs
from contracts.station import DIVERGED, EventBatch
from views.projections import Projection
from workflows.kernel.fold import fold
from workflows.kernel.state import State


@dataclass(frozen=True)
class EventLog:
    runs: Runs

    async def load(self, run_id: str, workflow_id: str) -> State:
        """It reads every event afresh, because a workflow also loads its run when it has reason to doubt its own."""
        try:
            state = await Projection(self.runs, fold).of(run_id)
        except InvariantViolation as error:
            raise BadInput(f"The store has no sound history of run {run_id}: {error}.") from None
        if state.spec.workflow_id != workflow_id:
            raise BadInput(f"Run {run_id} belongs to the workflow {state.spec.workflow_id}.")
        return state

    async def record(self, batch: EventBatch, execution: str) -> str | None:
        """`execution` is the id of the Temporal run that asks. The result is None if the events are stored.

        It is `execution` if the workflow has been reset and does not know it, and DIVERGED if the store has other
        events than the workflow remembers.
        """
        if execution != batch.first_execution and not await self._knows_of_reset(batch, execution):
            return execution
        try:
            if batch.events:
                await self.runs.append(batch.run_id, batch.events, batch.status)
        except InvariantViolation:
            return DIVERGED
        return None

    async def _knows_of_reset(self, batch: EventBatch, execution: str) -> bool:
        history = [*await self.runs.events(batch.run_id), *batch.events]
        return any(isinstance(each.body, RunHalted) and each.body.pause.reset == execution for each in history)
