"""Runs checks on a workbench. Trials and verification both use it, so they judge a check alike."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from contracts.checks import Check, Invocation, Tally
from contracts.errors import ProgramMissing
from contracts.ports.sandbox import Exit
from contracts.ports.workbench import Announce, Workbench
from stations.support.checks.failures import ran_nothing
from stations.support.checks.tally import count_tests

MAX_LOG_CHARS = 1_000_000


@dataclass(frozen=True)
class CheckOutcome:
    """How one check ended. Its output is not redacted yet."""

    check: Check
    exit: Exit

    @cached_property
    def tally(self) -> Tally | None:
        return count_tests(self.exit.output)

    @property
    def found_no_test(self) -> bool:
        return ran_nothing(self.exit.output)

    @property
    def passed(self) -> bool:
        return self.exit.code == 0 and not self.found_no_test


async def run_checks(bench: Workbench, checks: Sequence[Check], announce: Announce) -> AsyncIterator[CheckOutcome]:
    """Yields each check's outcome as it ends. What one check edits is undone before the next starts."""
    for index, check in enumerate(checks):
        if index > 0:
            await bench.workspace.undo_edits()
        yield await run_check(bench, check, announce)


async def run_check(bench: Workbench, check: Check, announce: Announce) -> CheckOutcome:
    return CheckOutcome(check, await run_command(bench, check, announce))


async def try_check(bench: Workbench, check: Check, announce: Announce) -> CheckOutcome:
    """For a check that may never have worked. Any missing program fails it, as it would in a shell."""
    try:
        return await run_check(bench, check, announce)
    except ProgramMissing as missing:
        return CheckOutcome(check, Exit(127, str(missing), "", 0))


async def run_command(bench: Workbench, command: Invocation, announce: Announce) -> Exit:
    """A script of the repository's own that is missing fails the command. No change could restore another program."""
    await announce(f"Running {command.name}")
    try:
        return await bench.run(command.argv, command.cwd, command.timeout_ms, MAX_LOG_CHARS)
    except ProgramMissing as missing:
        if command.argv[0].startswith("/") or "/" not in command.argv[0]:
            raise
        return Exit(127, str(missing), "", 0)
