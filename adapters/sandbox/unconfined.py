"""`kind = "none"`: a clean environment, a deadline and bounded output, and no isolation at all."""

import os
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from adapters.processes import run_process
from adapters.sandbox.environment import environment_of, exit_of
from contracts.errors import ProgramMissing
from contracts.ports.sandbox import HOME, Egress, Execution, Exit, Mount


class Unconfined:
    python = sys.executable

    def path_of(self, mount: Mount) -> str:
        return str(mount.source)

    async def probe(self) -> str:
        return "none: commands run on this machine with no isolation"

    async def platform(self, programs: object, commit: str, checkout: object) -> str:
        return "this machine"

    async def sweep(self) -> None:
        """Does nothing, because this sandbox keeps no record of its processes."""

    @asynccontextmanager
    async def open(self, platform: str, egress: Egress | None) -> AsyncIterator["Unconfined"]:
        yield self

    async def run(self, execution: Execution) -> Exit:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            home = next((str(mount.source) for mount in execution.mounts if mount.target == HOME), scratch)
            try:
                finished = await run_process(
                    execution.argv,
                    env=environment_of(execution, os.get_exec_path(), home),
                    timeout_ms=execution.timeout_ms,
                    cwd=execution.cwd,
                    max_bytes=execution.max_output_chars,
                    merge_stderr=not execution.separate_stderr,
                    stop=execution.stop,
                )
            except OSError as error:
                raise ProgramMissing(
                    f"'{execution.argv[0]}' cannot be run: {error}. Install it, then resume."
                ) from error
        return exit_of(finished)
