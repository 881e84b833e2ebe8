"""The workflow's own reading and writing of the event table."""

from dataclasses import dataclass

from temporalio import activity
from temporalio.exceptions import ApplicationError

from contracts.errors import InvariantViolation
from contracts.station import Recording
from contracts.store import Runs
from workflows.fold import fold
from workflows.state import State


@dataclass(frozen=True)
class RecordActivities:
    runs: Runs

    @activity.defn
    async def load_run(self, run_id: str) -> State:
        try:
            return fold(await self.runs.events(run_id))
        except InvariantViolation as error:
            message = f"The store has no sound history of run {run_id}: {error}."
            raise ApplicationError(message, non_retryable=True) from None

    @activity.defn
    async def record_events(self, recording: Recording) -> None:
        await self.runs.append(recording.run_id, recording.events, recording.status)
