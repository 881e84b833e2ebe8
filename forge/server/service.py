"""Starts the parts of `forge worker`, `forge gateway` and `forge up`, and runs them until the process is stopped."""

import asyncio
import gc
import os
from collections.abc import AsyncIterator, Awaitable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import timedelta
from functools import partial
from typing import Literal

from adapters.temporal import has_search_attributes
from contracts.errors import StoreUnavailable
from forge.application import Application
from forge.local.worker_lock import WorkerLock
from forge.server import loops, schedules
from forge.server.cleanup import clean_up
from forge.server.preparation import Preparer
from forge.server.reload import SettingsWatcher
from forge.server.stand_by import stand_by
from forge.terminal import say, warn
from worker import Services

REVIVE_SECONDS = 60
HOLDS_SECONDS = 5
NOTIFY_SECONDS = 10  # between looks for notifications that are unsent; a new one goes out at once
RELOAD_SECONDS = 1
CLEAN_UP_SECONDS = 3600
Work = Literal["all", "sandbox", "control"]


async def serve(app: Application, *, work: Work | None, listen: tuple[str, int] | None = None) -> None:
    app.require_coherent()
    services = app.services
    async with AsyncExitStack() as parts:
        _hold(parts, WorkerLock(services.home, f"worker-{os.getpid()}"))  # so that `forge down` finds this process
        parts.push_async_callback(services.connections.close)
        parts.push_async_callback(services.finish_notifications)
        if listen:
            from forge.server.gateway.app import bound

            socket = parts.enter_context(bound(*listen))  # first, so that a port in use is the first thing said
        takeover = services.takeover(services.settings.temporal.task_queue)
        await parts.enter_async_context(takeover.present())
        if work:
            await parts.enter_async_context(_worker(services, work))
        jobs = [takeover.watch(look_at_once=bool(work)), *_background_jobs(app, work, parts)]
        if listen:
            from forge.server.gateway.app import run_gateway

            await _warm_up(services)
            jobs.append(run_gateway(app, socket, may_make_a_token=bool(work)))
        tasks = [asyncio.ensure_future(each) for each in jobs]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)


def _background_jobs(app: Application, work: Work | None, parts: AsyncExitStack) -> list[Awaitable[None]]:
    services = app.services
    settings = services.settings
    jobs: list[Awaitable[None]] = [loops.keep_temporal_up(services.temporal)]
    if path := app.configuration.path:
        jobs.append(loops.repeat(SettingsWatcher(app, path).look, RELOAD_SECONDS, RELOAD_SECONDS))
    if work != "sandbox":
        parts.push_async_callback(services.outbox.deliveries.cancel)
        jobs.append(loops.repeat(partial(_drain_inbox, services)))
        jobs.append(loops.repeat(partial(_drain_outbox, services)))
    if work in ("all", "control"):
        preparer = Preparer(
            newest_settings=services.newest_settings,
            projects=services.connections.project,
            notifier=services.notifier,
            definitions=services.definitions,
            temporal=services.temporal,
            schedules=services.schedules,
            scheduled=settings,
        )
        parts.push_async_callback(preparer.tasks.cancel)
        jobs.append(loops.repeat(preparer.catch_up))
        revive = partial(loops.revive_runs, services.recovery, services.notifier, settings.temporal.task_queue)
        jobs.append(loops.repeat(revive, REVIVE_SECONDS, REVIVE_SECONDS))
        parts.push_async_callback(services.hold_watcher.updates.cancel)
        jobs.append(loops.repeat(services.hold_watcher.look, HOLDS_SECONDS, HOLDS_SECONDS))
        if settings.notifications:
            notify = partial(services.notifications.send_unsent, settings.temporal.task_queue)
            jobs.append(loops.repeat(notify, NOTIFY_SECONDS, NOTIFY_SECONDS))
    if work:
        clean = partial(clean_up, services.store, services.home, services.sweep, settings.memory)
        jobs.append(loops.repeat(clean, CLEAN_UP_SECONDS, CLEAN_UP_SECONDS))
    return jobs


async def _drain_inbox(services: Services) -> bool:
    return bool(services.settings.projects) and await services.intake.drain()


async def _drain_outbox(services: Services) -> bool:
    return bool(services.settings.projects) and await services.outbox.drain()


@asynccontextmanager
async def _worker(services: Services, work: Work) -> AsyncIterator[None]:
    builds = work != "control"
    controls = work != "sandbox"
    sandbox = "no sandbox"
    if builds:
        services.role_models.require(["implementer"])
        sandbox = await services.sandbox.probe()
    client = await services.temporal.client()
    if not await has_search_attributes(client):
        warn("This cluster lacks Forge's search attributes, so runs cannot be filtered by them. See docs/temporal.md.")
    await stand_by(services.store.database)  # after the checks, so that a worker which cannot work never migrates
    settings = services.settings
    queue = settings.temporal.task_queue
    grace = timedelta(milliseconds=settings.worker.shutdown_grace_ms)
    async with AsyncExitStack() as parts:
        if controls:
            # The lock tells commands that they need not be a worker.
            _hold(parts, WorkerLock.of_queue(services.home, queue))
            await schedules.synchronise(client, settings, services.schedules)
            await parts.enter_async_context(services.workflow_worker(client, queue))
        workers = services.activity_workers(client, queue)
        await parts.enter_async_context(
            workers.running(stations=builds, effects=controls, admissions=builds, grace=grace)
        )
        address = client.service_client.config.target_host
        ui_url = services.temporal.ui_url
        say(f"Working on the task queue '{queue}' at {address}, with {sandbox}.")
        say(f"For the Temporal CLI: export TEMPORAL_ADDRESS={address}")
        say(f"Temporal Web UI: {ui_url}" if ui_url else "Ctrl-C stops this worker, and loses nothing.")
        yield


async def _warm_up(services: Services) -> None:
    """Loads what the first webhook would otherwise load, while the others waited."""
    for name in services.settings.projects:
        services.connections.project(name)
    with suppress(StoreUnavailable):
        await services.store.inbox.cursor("health")
    gc.freeze()  # or a full collection would stop to look through every module


def _hold(parts: AsyncExitStack, lock: WorkerLock) -> None:
    if lock.take():
        parts.callback(lock.release)
