"""`kind = "none"`: a clean environment, a deadline and bounded output, and no isolation at all."""

import os
import tempfile

from adapters.processes import run_process
from adapters.sandbox.environment import base_environment, exit_of
from contracts.errors import ProgramMissing
from contracts.sandbox import Execution, Exit, Mount


class Unconfined:
    def path_of(self, mount: Mount) -> str:
        return str(mount.source)

    async def probe(self) -> str:
        return "none: commands run on this machine with no isolation"

    async def run(self, execution: Execution) -> Exit:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
            try:
                finished = await run_process(
                    execution.argv,
                    env=base_environment(home, os.environ.get("PATH", os.defpath)) | dict(execution.env),
                    timeout_ms=execution.timeout_ms,
                    cwd=execution.cwd,
                    stdin=execution.stdin,
                    max_bytes=execution.max_output_chars,
                    merge_stderr=not execution.separate_stderr,
                )
            except OSError as error:
                raise ProgramMissing(
                    f"'{execution.argv[0]}' cannot be run: {error}. Install it, then resume."
                ) from error
        return exit_of(finished)
