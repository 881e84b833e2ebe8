"""Running a run's pinned checks on exactly one tree."""

import shlex
from typing import NamedTuple

from contracts.checks import Check, CheckResult
from contracts.conversation import Message
from contracts.sandbox import Execution
from contracts.station import Ports
from contracts.text import clip
from contracts.textfile import fenced
from contracts.workspace import Workspace
from stations import failures
from stations.assignment import Assignment
from stations.repair_session import Assessment, Severity

MAX_LOG_CHARS = 1_000_000


class _Ran(NamedTuple):
    check: Check
    result: CheckResult
    verdict: str
    output: str


async def run_checks(assignment: Assignment, snapshot: str | None, ports: Ports) -> Assessment:
    """In a workspace built anew, so that nothing the agent left outside the snapshot can help."""
    ran: list[_Ran] = []
    async with ports.workspaces.open(assignment.repository, snapshot) as workspace:
        for check in assignment.toolchain.checks:
            if ran:
                await workspace.undo_edits()
            ran.append(await _run(check, assignment, workspace, ports))
    failed = [each for each in ran if not each.result.passed]
    derived = [(each.check.name, *failures.derive(each.output)) for each in failed]
    share = ports.settings.tools.max_command_output_chars // max(1, len(failed))
    evidence = [
        f"`{shlex.join(each.check.argv)}` failed ({each.verdict}):\n{fenced(clip(each.output, share))}"
        for each in failed
    ]
    return Assessment(
        failures=tuple(sorted(f"{check}: {name}" for check, names, _ in derived for name in names)),
        severity=Severity.BROKEN if any(broken for *_, broken in derived) else Severity.FAILING,
        evidence=await ports.keep_text("\n\n".join(evidence)),
        results=tuple(each.result for each in ran),
    )


async def failing_checks(assignment: Assignment, ports: Ports, snapshot: str | None) -> str | None:
    assessment = await run_checks(assignment, snapshot, ports)
    return await ports.read_text(assessment.evidence) if assessment.failures else None


async def _run(check: Check, assignment: Assignment, workspace: Workspace, ports: Ports) -> _Ran:
    await ports.journal.append("checks", Message(role="note", text=f"Running {check.name}"))
    mounts = workspace.mounts(writable=True)
    execution = Execution(
        argv=check.argv,
        timeout_ms=check.timeout_ms,
        max_output_chars=MAX_LOG_CHARS,
        mounts=mounts,
        cwd=f"{ports.sandbox.path_of(mounts[0])}/{check.cwd}",
        env=assignment.toolchain.env,
        programs=(*assignment.toolchain.programs, *(ports.settings.tools.allowed_commands or ())),
    )
    ended = await ports.sandbox.run(execution)
    output = ports.redact(ended.output)
    empty = failures.ran_nothing(output)
    result = CheckResult(
        name=check.name,
        passed=ended.code == 0 and not empty,
        exit_code=ended.code,
        duration_ms=ended.duration_ms,
        output=await ports.keep_text(output),
    )
    verdict = "it found no test to run" if empty else ended.describe()
    note = f"Passed: {check.name}" if result.passed else f"Failed: {check.name} ({verdict})"
    await ports.journal.append("checks", Message(role="note", text=note))
    return _Ran(check, result, verdict, output)
