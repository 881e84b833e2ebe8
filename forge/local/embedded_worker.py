"""Talks to one run's workflow, and is its worker while no other process is."""

import asyncio
import socket
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING

from temporalio.client import Client, WorkflowQueryFailedError
from temporalio.service import RPCError

from adapters.temporal import Temporal, TemporalUnavailable, workflow_status
from contracts.commands import Cancel, Command
from contracts.errors import BadInput, InfrastructureError, StoreUnavailable
from contracts.events import CommandRefused
from contracts.ports.store import Runs
from contracts.ports.workflows import WorkflowStatus
from contracts.run import FINISHED
from forge.local.pollers import live_pollers
from forge.local.worker_lock import WorkerLock
from runs.effects.notifications import Notifications
from runs.recovery import Recovery
from runs.takeover import Takeover
from tickets.notifier import TicketNotifier
from views.projections import RunStates
from workflows.kernel.state import State

if TYPE_CHECKING:
    from activities.workers import ActivityWorkers

POLL_SECONDS = 0.1
QUERY_SECONDS = 3.0  # how often Temporal is asked for what the store cannot know
PATIENCE_SECONDS = 60.0
MAX_FAILED_WORKFLOW_TASKS = 3


@dataclass(kw_only=True)
class EmbeddedWorker:
    state: State
    client: Client
    temporal: Temporal
    runs: Runs
    states: RunStates
    recovery: Recovery
    takeover: Takeover
    notifier: TicketNotifier
    notifications: Notifications | None  # None if the settings name no destination
    lock: WorkerLock
    workflow_worker: Callable[[Client, str], AbstractAsyncContextManager[object]]
    activity_workers: Callable[[Client, str], "ActivityWorkers"]
    started: AsyncExitStack  # holds the lock and the workers until the caller leaves

    def __post_init__(self) -> None:
        self._stored_number = self.state.number
        self._handle = self.client.get_workflow_handle(self.state.spec.workflow_id)
        self._runs_workflow = False
        self._runs_activities = False
        self._queried_at = time.monotonic()
        self._task_attempts: set[int] = set()

    async def start_worker(self, wait_seconds: float = 0) -> None:
        """Runs the workflow in this process, unless another process does."""
        spec = self.state.spec
        deadline = time.monotonic() + (wait_seconds if spec.mode == "local" else 0)
        while not self._runs_workflow and not await self._is_served_elsewhere():
            if self.lock.take():
                self.started.callback(self.lock.release)
                await self.started.enter_async_context(self.takeover.present())
                await self.takeover.rescue([spec.workflow_id])
                await self.started.enter_async_context(self.workflow_worker(self.client, spec.task_queue))
                self._runs_workflow = True
                await self._send_unsent_notifications()
            elif suspension := self.lock.suspension():
                raise BadInput(suspension)
            elif time.monotonic() >= deadline:
                return
            else:
                await asyncio.sleep(POLL_SECONDS)

    async def ensure_workflow(self) -> None:
        """Starts the workflow from the event table, if Temporal never had it or has lost it."""
        try:
            await self._reconcile_workflow()
        except TemporalUnavailable:
            await self.temporal.connect()  # this brings back an embedded server that died
            await self._reconcile_workflow()

    async def query(self) -> None:
        """Asks the workflow for its state, which is ahead of the store while the store refuses its events."""
        self._queried_at = time.monotonic()
        with suppress(RPCError, WorkflowQueryFailedError):
            state = await self._handle.query("state", result_type=State, rpc_timeout=timedelta(seconds=15))
            if state and state.spec.run_id == self.state.spec.run_id and state.number > self.state.number:
                self.state = state

    async def signal(self, command: Command) -> None:
        with suppress(RPCError):  # the workflow may have just ended, which the state will show
            if self.state.status not in FINISHED:
                await self._handle.signal(command.name, command)

    async def send_and_wait(self, command: Command) -> None:
        """Sends a command and waits for the verdict. A refusal is raised with its reason."""
        before = self.state.number
        stored_before = self._stored_number
        deadline = time.monotonic() + PATIENCE_SECONDS
        await self.signal(command)
        while command.id not in self.state.command_ids:
            if isinstance(command, Cancel) and self.state.status == "cancelled" and self.state.number > before:
                return  # an earlier cancel, which had been waiting for a worker, was heard first
            if self.state.status in FINISHED:
                raise BadInput(f"Cannot {command.name}: the run has already ended as {self.state.status}.")
            if time.monotonic() > deadline:
                raise InfrastructureError(f"The {command.name} was not answered. Run `forge doctor`, then try again.")
            await self._tick()
        for event in await self.runs.events(self.state.spec.run_id, stored_before):
            if isinstance(event.body, CommandRefused) and event.body.id == command.id:
                await self.query()  # a workflow task that is left unfinished would hold up the next command
                raise BadInput(f"Cannot {command.name}: {event.body.reason}.")

    async def work(self, on_tick: Callable[[], Awaitable[None]] | None = None, *, stations: bool = True) -> None:
        """Returns when the run ends or needs a person."""
        while self.state.status == "running":
            if self._runs_workflow and not self._runs_activities:
                self._runs_activities = True
                queue = self.state.spec.task_queue
                workers = self.activity_workers(self.client, queue).running(stations=stations)
                await self.started.enter_async_context(workers)
            await self._tick()
            if on_tick:
                await on_tick()
        await self.send_updates()
        if self.state.status in FINISHED:
            with suppress(Exception):  # this lets Temporal show it as closed; the store already has the result
                await asyncio.wait_for(self._handle.result(), QUERY_SECONDS)
        else:
            await self.query()  # it is answered once the workflow task that paused the run is complete

    async def send_updates(self) -> None:
        """This process is about to leave, and may be the only one that could tell the ticket, or notify anyone."""
        if self._runs_workflow and self.state.spec.ticket:
            await self.notifier.try_update(self.state.spec.run_id)
        await self._send_unsent_notifications()
        if self.notifications:
            await self.notifications.finish()

    async def _send_unsent_notifications(self) -> None:
        if self._runs_workflow and self.notifications:
            with suppress(StoreUnavailable):
                await self.notifications.send_unsent(self.state.spec.task_queue)

    async def _is_served_elsewhere(self) -> bool:
        """A cluster's shared queue may have workers on other machines, which no lock here would show."""
        if self.state.spec.mode == "local" or self.temporal.is_embedded:
            return False
        pollers = await live_pollers(self.client, self.state.spec.task_queue)
        return any(not each.endswith(f"@{socket.gethostname()}") for each in pollers)

    async def _tick(self) -> None:
        await asyncio.sleep(POLL_SECONDS)
        await self.start_worker()
        if time.monotonic() - self._queried_at > QUERY_SECONDS:
            with suppress(TemporalUnavailable):  # a later tick tries again
                await self.ensure_workflow()
            await self.query()
        await self._read_store()

    async def _reconcile_workflow(self) -> None:
        spec = self.state.spec
        status = await self._workflow_status()
        if status == "terminated" or await self.recovery.has_lost_its_workflow(spec):
            self.state = await self.recovery.record_termination(spec.run_id)
        elif status != "running":
            await self._read_store()
            if self.state.status not in FINISHED:
                await self.temporal.start_run(spec)

    async def _read_store(self) -> None:
        """The store's state replaces a queried one once the store has moved, even if the workflow was further on."""
        with suppress(StoreUnavailable):
            stored = await self.states.of(self.state.spec.run_id)
            if stored.number != self._stored_number:
                self._stored_number = stored.number
                self.state = stored

    async def _workflow_status(self) -> WorkflowStatus:
        description = await self.temporal.describe(self._handle.id)
        if description:
            self._task_attempts.add(description.raw_description.pending_workflow_task.attempt)
        if self._runs_workflow and len(self._task_attempts - {0, 1}) > MAX_FAILED_WORKFLOW_TASKS:
            raise InfrastructureError(
                f"This version of Forge cannot run the workflow {self._handle.id}; its history in Temporal says why. "
                "Nothing is lost. Please report it, and resume with the version that began the run."
            )
        return workflow_status(description)
