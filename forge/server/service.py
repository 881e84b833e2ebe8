"""`forge worker`, `forge gateway` and `forge up`: the processes that stay up."""

import asyncio
import gc
import logging
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import timedelta
from functools import partial
from typing import Literal

from temporalio.client import WorkflowExecutionStatus
from temporalio.service import RPCError

import worker
from contracts.errors import ForgeError, Held, InfrastructureError, StoreUnavailable, Superseded, TransientError
from contracts.station import Wait
from forge.local.worker_lock import WorkerLock
from forge.server import poll_schedules
from forge.server.cleanup import tidy
from forge.session import Session
from forge.terminal import say, warn
from runs import recovery
from tickets.admission import Doorman
from tickets.outbox import Outbox

WATCH_SECONDS = 5
IDLE_SECONDS = 0.5
BUSY_SECONDS = 0.1
REVIVE_SECONDS = 60
TIDY_SECONDS = 3600

Work = Literal["all", "sandbox", "control"]

log = logging.getLogger("forge")


async def serve(session: Session, *, works: Work | None, listen: tuple[str, int] | None = None) -> None:
    """Until it is stopped."""
    session.require_coherent()
    async with AsyncExitStack() as parts:
        if (own := WorkerLock(session.home, f"worker-{os.getpid()}")).take():  # so that `forge down` finds it
            parts.callback(own.release)
        parts.push_async_callback(session.services.connections.close)
        if listen:
            from forge.server.gateway.app import bound

            socket = parts.enter_context(bound(*listen))  # first, so that a port in use is the first thing said
        if works:
            await parts.enter_async_context(_working(session, works))
        chores = [_watch_temporal(session), *(_intake(session, works=bool(works)) if works != "sandbox" else ())]
        if works in ("all", "control"):
            chores.append(_again_and_again(partial(_revive, session), REVIVE_SECONDS, REVIVE_SECONDS))
        if works:
            chores.append(_again_and_again(partial(tidy, session), TIDY_SECONDS, TIDY_SECONDS))
        if listen:
            from forge.server.gateway.app import run_gateway

            await _warm_up(session)
            chores.append(run_gateway(session, socket, may_make_a_token=bool(works)))
        tasks = [asyncio.ensure_future(each) for each in chores]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)


async def _warm_up(session: Session) -> None:
    """What the first webhook would otherwise load, while those behind it wait."""
    for name in session.settings.projects:
        session.services.connections.project(name)
    with suppress(StoreUnavailable):
        await session.services.store.inbox.cursor("health")
    gc.freeze()  # or a full collection would stop to look through every module


@asynccontextmanager
async def _working(session: Session, work: Work) -> AsyncIterator[None]:
    builds, controls = work != "control", work != "sandbox"
    if builds:
        session.models_of(["implementer"])
    sandbox, client = await session.services.sandbox.probe() if builds else "no sandbox", await session.client()
    queue, services = session.settings.temporal.task_queue, session.services
    if not await worker.has_search_attributes(client):
        warn("This cluster lacks Forge's search attributes, so runs cannot be filtered by them. See docs/temporal.md.")
    async with AsyncExitStack() as parts:
        if controls:
            if (
                served := WorkerLock.of_queue(session.home, queue)
            ).take():  # tells commands that they need not be a worker
                parts.callback(served.release)
            await poll_schedules.schedule(client, session.settings)
            await parts.enter_async_context(worker.workflow_worker(client, services, queue))
        grace, admit = (
            timedelta(milliseconds=session.settings.worker.shutdown_grace_ms),
            Doorman(session).admit if builds else None,
        )
        await parts.enter_async_context(
            worker.activity_workers(
                client, services, queue, stations=builds, effects=controls, grace=grace, admit=admit
            )
        )
        address = client.service_client.config.target_host
        say(f"Working on the task queue '{queue}' at {address}, with {sandbox}.")
        say(f"For the Temporal CLI: export TEMPORAL_ADDRESS={address}")
        say(f"Temporal Web UI: {session.ui}" if session.ui else "Ctrl-C stops this worker, and loses nothing.")
        yield


async def _revive(session: Session) -> None:
    """A run whose workflow was terminated or lost would otherwise keep its turn for ever."""
    services, client = session.services, await session.client()
    for record in await services.store.runs.matching(["running"]):
        with suppress(RPCError, Held):
            if await recovery.status_of(client, record.workflow_id) != WorkflowExecutionStatus.RUNNING:
                state = await session.stored_state(record.run_id)
                if state.spec.task_queue == session.settings.temporal.task_queue and not await recovery.revive(
                    client, services.store.runs, state
                ):
                    await services.notifier.announce(record.run_id)


async def _watch_temporal(session: Session) -> None:
    while not session.settings.temporal.address:
        await asyncio.sleep(WATCH_SECONDS)
        with suppress(InfrastructureError):
            await session.connect()  # brings back an embedded server that died
    await asyncio.Event().wait()


def _intake(session: Session, *, works: bool) -> list[Awaitable[None]]:
    services, settings = session.services, session.settings
    if not settings.projects:
        return []
    outbox = Outbox(services.store, services.notifier, session.client, settings.temporal.task_queue)
    labels = [_prepare(session, name) for name in settings.projects if works]
    return [_again_and_again(services.intake.drain), _again_and_again(outbox.drain), *labels]


async def _again_and_again(
    drain: Callable[[], Awaitable[object]], busy: float = BUSY_SECONDS, idle: float = IDLE_SECONDS
) -> None:
    while True:
        try:
            pause = busy if await drain() else idle
        except Held as held:
            pause = held.seconds
        except Exception as error:  # what it was doing is still in the store
            log.error("%s", error, exc_info=not isinstance(error, ForgeError))
            pause = WATCH_SECONDS
        await asyncio.sleep(pause)


async def _prepare(session: Session, project: str) -> None:
    services = session.services
    while True:
        try:
            await services.notifier.define_labels(connected := services.connections.project(project))
            await connected.trust.require_approvers()
        except (Held, StoreUnavailable, Superseded, TransientError) as error:
            await asyncio.sleep(max(Wait.after(error).seconds, 1))
        except ForgeError as error:
            return warn(f"The project {project} is not ready. {error}")
        else:
            settings = session.settings.projects[project]
            every = f"polled every {settings.poll_seconds} s" if settings.poll_seconds else "by webhook only"
            return say(f"Taking tickets labelled forge:managed from {', '.join(settings.ticket_scopes)}, {every}.")
