"""Runs checks on a workbench. The stations and `forge doctor --repo` both use it, so they judge a check alike."""

from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple

from contracts.checks import Check, Invocation
from contracts.errors import ProgramMissing
from contracts.ports.sandbox import Exit
from contracts.ports.workbench import Announce, Workbench
from stations.support.checks.failures import ran_nothing

MAX_LOG_CHARS = 1_000_000


class CheckOutcome(NamedTuple):
    """How one check ended. Its output is not redacted yet."""

    check: Check
    exit: Exit

    @property
    def found_no_test(self) -> bool:
        return ran_nothing(self.exit.output)

    @property
    def passed(self) -> bool:
        return self.exit.code == 0 and not self.found_no_test


async def run_checks(
    bench: Workbench, checks: Sequence[Check], announce: Announce, max_output_chars: int = MAX_LOG_CHARS
) -> AsyncIterator[CheckOutcome]:
    """Yields each check's outcome as it ends. What one check edits is undone before the next starts."""
    for index, check in enumerate(checks):
        if index > 0:
            await bench.workspace.undo_edits()
        yield CheckOutcome(check, await run_command(bench, check, announce, max_output_chars))


async def run_command(
    bench: Workbench, command: Invocation, announce: Announce, max_output_chars: int = MAX_LOG_CHARS
) -> Exit:
    await announce(f"Running {command.name}")
    try:
        return await bench.run(command.argv, command.cwd, command.timeout_ms, max_output_chars)
    except ProgramMissing as missing:
        # The command ran on the base commit, so if it lives in the repository, the change broke it.
        if _lives_in_repository(command) and bench.workspace.changed_paths:
            return Exit(127, str(missing), "", 0)
        raise


def _lives_in_repository(command: Invocation) -> bool:
    program = command.argv[0]
    is_relative_path = "/" in program and not program.startswith("/")
    return is_relative_path or command.cwd != "."
