"""Services, such as a database that the tests need, on a cell's private loopback."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from adapters.git.workspace import GitWorkspace
from adapters.workbench.commands import ExecutionBuilder, run_or_127
from contracts.checks import Service
from contracts.errors import EnvironmentFailure
from contracts.ports.sandbox import Cell

LIFETIME_MS = 7 * 24 * 3_600_000
PROBE_INTERVAL_SECONDS = 0.2
LOG_CHARS = 4000


@asynccontextmanager
async def running(
    service: Service, cell: Cell, commands: ExecutionBuilder, workspace: GitWorkspace
) -> AsyncIterator[None]:
    stop = asyncio.Event()
    execution = commands.build(workspace, service.argv, service.cwd, LIFETIME_MS, LOG_CHARS)
    # A service runs beside the file tools, so it must not be able to change a path that they have checked.
    mounts = [mount._replace(writable=False) if mount.source == workspace.root else mount for mount in execution.mounts]
    process = asyncio.create_task(run_or_127(cell, replace(execution, mounts=mounts, stop=stop)))
    try:
        deadline = time.monotonic() + service.timeout_ms / 1000
        probe = commands.build(workspace, service.ready, service.cwd, service.timeout_ms, LOG_CHARS)
        while (answer := await run_or_127(cell, probe)).code != 0:
            if process.done() or time.monotonic() > deadline:
                stop.set()
                ended = await process
                what = (
                    f"was not ready after {service.timeout_ms:,} ms"
                    if ended.code is None
                    else f"ended with {ended.describe()}"
                )
                raise EnvironmentFailure(
                    f"The service '{service.name}' {what}. Change checks.services, then resume with --accept-changes.",
                    f"{ended.explained()}\nIts readiness probe said:\n{answer.output}",
                )
            await asyncio.sleep(PROBE_INTERVAL_SECONDS)
        yield
    finally:
        stop.set()
        await asyncio.gather(process, return_exceptions=True)
