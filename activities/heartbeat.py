"""Heartbeats come from a timer, so a long silent call is never mistaken for a dead worker."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from temporalio import activity
from temporalio.exceptions import ApplicationError

from common.worker_id import worker_id
from contracts.ports.takeover import Heartbeat

HEARTBEAT_SECONDS = 0.5


@asynccontextmanager
async def heartbeating() -> AsyncIterator[None]:
    heartbeat = Heartbeat(worker=worker_id(), task_token=activity.info().task_token.hex())

    async def beat() -> None:
        while True:
            activity.heartbeat(heartbeat)
            await asyncio.sleep(HEARTBEAT_SECONDS)

    timer = asyncio.create_task(beat())
    try:
        yield
    except asyncio.CancelledError:
        details = activity.cancellation_details()
        if details and details.cancel_requested:
            raise
        # A worker that shuts down is not a person who cancels: fail, so that the next worker carries on.
        raise ApplicationError("The worker stopped.", type="WorkerStopped") from None
    finally:
        timer.cancel()


def hand_over_if_stopping() -> None:
    """Called just after a journal entry, which is where the next worker can carry on with nothing repeated."""
    if activity.in_activity() and activity.is_worker_shutdown():
        raise asyncio.CancelledError
