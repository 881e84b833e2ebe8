"""The activities with which a workflow reads and writes its run's events."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from temporalio import activity
from temporalio.exceptions import ApplicationError

from activities.heartbeat import heartbeating
from contracts.commands import Migrate
from contracts.errors import BadInput
from contracts.station import EventBatch
from runs.event_log import EventLog
from runs.migration import Migrations
from workflows.kernel.state import State


@dataclass(frozen=True)
class EventActivities:
    event_log: EventLog
    migrations: Migrations
    has_search_attributes: Callable[[], Awaitable[bool]]

    @activity.defn
    async def load_run(self, run_id: str) -> State:
        try:
            return await self.event_log.load(run_id, activity.info().workflow_id or "")
        except BadInput as error:
            raise ApplicationError(str(error), non_retryable=True) from None

    @activity.defn
    async def record_events(self, batch: EventBatch) -> str | None:
        async with heartbeating():
            return await self.event_log.record(batch, activity.info().workflow_run_id or "")

    @activity.defn
    async def vet_migration(self, run_id: str, command: Migrate) -> str | None:
        return await self.migrations.objection(run_id, command)

    @activity.defn
    async def is_searchable(self) -> bool:
        return await self.has_search_attributes()
