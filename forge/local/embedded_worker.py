"""Talking to a run's workflow, and being its worker while no other process is."""

import asyncio
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import timedelta

from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client, WorkflowExecutionStatus, WorkflowQueryFailedError
from temporalio.service import RPCError

import worker
from contracts.commands import Command
from contracts.errors import BadInput, Held, InfrastructureError, StoreUnavailable, TransientError
from contracts.events import CommandRefused
from contracts.run import FINISHED
from forge.local.worker_lock import WorkerLock
from forge.session import Session
from runs import recovery
from workflows.kernel.state import State

POLL_SECONDS = 0.1
CONSULT_SECONDS = 3.0  # how often Temporal is asked for what the store cannot know
PATIENCE_SECONDS = 60.0
POLL_LIFE_SECONDS = 70  # a live worker asks again at least once a minute
MAX_FAILED_WORKFLOW_TASKS = 3


class LiveRun:
    def __init__(self, session: Session, client: Client, state: State, workers: AsyncExitStack) -> None:
        self.session, self.state = session, state
        self._client, self._workers = client, workers
        self._handle = client.get_workflow_handle(state.spec.workflow_id)
        self._claim = WorkerLock.of_run(session.home, state.spec)
        self._hosting = self._working = False
        self._consulted_at = time.monotonic()
        self._task_attempts: set[int] = set()

    async def host(self, wait_seconds: float = 0) -> None:
        """Take the run's decisions in this process, unless another one does."""
        deadline = time.monotonic() + (wait_seconds if self.state.spec.has_its_own_queue else 0)
        while not self._hosting:
            if await self._served_elsewhere():
                return
            if self._claim.take():
                self._workers.callback(self._claim.release)
                queue = self.state.spec.task_queue
                await self._workers.enter_async_context(
                    worker.workflow_worker(self._client, self.session.services, queue)
                )
                self._hosting = True
            elif suspension := self._claim.suspension():
                raise BadInput(suspension)
            elif time.monotonic() >= deadline:
                return
            else:
                await asyncio.sleep(POLL_SECONDS)

    async def ensure_workflow(self) -> None:
        """The event table is enough to start it again, should Temporal never have had it or have lost it."""
        status = await self._temporal_status()
        if status == WorkflowExecutionStatus.TERMINATED or await self.session.has_lost_its_workflow(self.state):
            self.state = await recovery.record_termination(self.session.services.store.runs, self.state.spec.run_id)
        elif status != WorkflowExecutionStatus.RUNNING and (await self._from_store()).status not in FINISHED:
            await recovery.start(self._client, self.state.spec)

    async def consult(self) -> None:
        """The workflow is ahead of the store while the store refuses its events."""
        self._consulted_at = time.monotonic()
        with suppress(RPCError, WorkflowQueryFailedError):
            state = await self._handle.query("state", result_type=State, rpc_timeout=timedelta(seconds=15))
            if state and state.spec.run_id == self.state.spec.run_id and state.number > self.state.number:
                self.state = state

    async def send(self, command: Command) -> None:
        with suppress(RPCError):  # the workflow may have just ended, which the state will show
            if self.state.status not in FINISHED:
                await self._handle.signal(command.name, command)

    async def decide(self, command: Command) -> None:
        """Send a command and wait for the verdict. A refusal is raised with its reason."""
        before, deadline = self.state.number, time.monotonic() + PATIENCE_SECONDS
        await self.send(command)
        while command.id not in self.state.command_ids:
            if command.name == "cancel" and self.state.status == "cancelled" and self.state.number > before:
                return  # an earlier cancel, which had been waiting for a worker, was heard first
            if self.state.status in FINISHED:
                raise BadInput(f"Cannot {command.name}: the run has already ended as {self.state.status}.")
            if time.monotonic() > deadline:
                raise InfrastructureError(f"The {command.name} was not answered. Run `forge doctor`, then try again.")
            await self._tick()
        for event in await self.session.services.store.runs.events(self.state.spec.run_id, before):
            if isinstance(event.body, CommandRefused) and event.body.id == command.id:
                await self.consult()  # a workflow task left unfinished would hold up the next command
                raise BadInput(f"Cannot {command.name}: {event.body.reason}.")

    async def work(self, on_tick: Callable[[], Awaitable[None]] | None = None, *, stations: bool = True) -> None:
        """Until the run ends or needs a person."""
        while self.state.status == "running":
            if self._hosting and not self._working:
                queue, self._working = self.state.spec.task_queue, True
                workers = worker.activity_workers(self._client, self.session.services, queue, stations=stations)
                await self._workers.enter_async_context(workers)
            await self._tick()
            if on_tick:
                await on_tick()
        await self.announce()
        if self.state.status in FINISHED:
            with suppress(Exception):  # so that Temporal shows it closed; the store already has the result
                await asyncio.wait_for(self._handle.result(), CONSULT_SECONDS)
        else:
            await self.consult()  # answered once the workflow task that paused it is complete

    async def announce(self) -> None:
        """This process is about to leave, and may be the only one that could tell the ticket."""
        if self._hosting and self.state.spec.ticket:
            with suppress(Held, TransientError, StoreUnavailable):
                await self.session.services.notifier.announce(self.state.spec.run_id)

    async def _served_elsewhere(self) -> bool:
        """A cluster's shared queue may have workers on other machines, which no lock here would show."""
        if self.state.spec.has_its_own_queue or not self.session.settings.temporal.address:
            return False
        queue = TaskQueue(name=self.state.spec.task_queue)
        request = DescribeTaskQueueRequest(namespace=self._client.namespace, task_queue=queue)
        pollers = (await self._client.workflow_service.describe_task_queue(request)).pollers
        return any(
            not each.identity.endswith(f"@{socket.gethostname()}")
            and time.time() - each.last_access_time.seconds < POLL_LIFE_SECONDS
            for each in pollers
        )

    async def _tick(self) -> None:
        await asyncio.sleep(POLL_SECONDS)
        await self.host()
        if time.monotonic() - self._consulted_at > CONSULT_SECONDS:
            try:
                await self.ensure_workflow()
            except RPCError:
                await self.session.connect()  # brings back an embedded server that died
            await self.consult()
        await self._from_store()

    async def _from_store(self) -> State:
        with suppress(StoreUnavailable):
            self.state = await self.session.stored_state(self.state.spec.run_id, self.state)
        return self.state

    async def _temporal_status(self) -> WorkflowExecutionStatus | None:
        if (description := await recovery.describe(self._client, self._handle.id)) is None:
            return None
        self._task_attempts.add(description.raw_description.pending_workflow_task.attempt)
        if self._hosting and len(self._task_attempts - {0, 1}) > MAX_FAILED_WORKFLOW_TASKS:
            raise InfrastructureError(
                f"This version of Forge cannot run the workflow {self._handle.id}; its history in Temporal says why. "
                "Nothing is lost. Please report it, and resume with the version that began the run."
            )
        return description.status


@asynccontextmanager
async def attending(session: Session, state: State) -> AsyncIterator[LiveRun]:
    client = await session.client()
    try:
        async with AsyncExitStack() as workers:
            workers.push_async_callback(session.services.connections.close)
            yield LiveRun(session, client, state, workers)
    except RPCError as error:
        raise InfrastructureError(f"Temporal failed: {error}. Nothing is lost: run `forge resume`.") from error
