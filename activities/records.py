"""The workflow's own dealings with the store: admitting a run, and reading and writing its events."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from temporalio import activity
from temporalio.exceptions import ApplicationError

from activities.heartbeat import heartbeating
from contracts.commands import Command
from contracts.errors import ForgeError, Held, InvariantViolation, StoreUnavailable, Superseded, TransientError
from contracts.events import RunHalted
from contracts.ports.revisions import Revisions
from contracts.ports.store import Runs
from contracts.run import Admission
from contracts.station import EventBatch
from workflows.kernel.fold import fold
from workflows.kernel.migration import migration_objection
from workflows.kernel.state import State


@dataclass(frozen=True)
class RecordActivities:
    runs: Runs
    revisions: Revisions
    searchable: Callable[[], Awaitable[bool]]

    @activity.defn
    async def load_run(self, run_id: str) -> State:
        try:
            state = fold(await self.runs.events(run_id))
        except InvariantViolation as error:
            message = f"The store has no sound history of run {run_id}: {error}."
            raise ApplicationError(message, non_retryable=True) from None
        if state.spec.workflow_id != activity.info().workflow_id:
            raise ApplicationError(
                f"Run {run_id} belongs to the workflow {state.spec.workflow_id}.", non_retryable=True
            )
        return state

    @activity.defn
    async def vet_migration(self, run_id: str, command: Command) -> str | None:
        state, new = fold(await self.runs.events(run_id)), command.definition
        published = await self.revisions.get(new.name, new.revision) if new else None
        return await asyncio.to_thread(migration_objection, state, command, published)

    @activity.defn
    async def record_events(self, recording: EventBatch) -> str | None:
        execution = activity.info().workflow_run_id
        if execution != recording.first_execution:
            history = [*await self.runs.events(recording.run_id), *recording.events]
            if not any(isinstance(each.body, RunHalted) and each.body.pause.reset == execution for each in history):
                return execution
        if recording.events:
            async with heartbeating():
                await self.runs.append(recording.run_id, recording.events, recording.status)
        return None

    @activity.defn
    async def is_searchable(self) -> bool:
        return await self.searchable()


async def recorded_quietly(runs: Runs, recording: EventBatch) -> bool:
    """If anything is amiss, that is left for `record_events` to find and report."""
    if activity.info().workflow_run_id != recording.first_execution:
        return False
    try:
        await runs.append(recording.run_id, recording.events, recording.status)
    except (StoreUnavailable, InvariantViolation):
        return False
    return True


@dataclass(frozen=True)
class DoorActivities:
    admit: Callable[[Admission], Awaitable[None]]

    @activity.defn
    async def admit_run(self, admission: Admission) -> None:
        async with heartbeating():
            try:
                await self.admit(admission)
            except (StoreUnavailable, TransientError, Held, Superseded):
                raise
            except (ForgeError, ValueError, OSError) as refusal:
                raise ApplicationError(str(refusal), non_retryable=True) from None
