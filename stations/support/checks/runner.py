"""Running a run's pinned checks on exactly one tree, in a workspace built anew from the snapshot."""

import shlex
from collections.abc import Sequence
from typing import NamedTuple

from common.markdown import fenced
from common.text import clip
from contracts.checks import Check, CheckResult, Invocation
from contracts.errors import ProgramMissing
from contracts.ports.sandbox import Exit
from contracts.ports.workbench import Workbench
from contracts.ports.workspace import UNCHANGED
from contracts.station import Ports
from stations.support.assignment import Assignment
from stations.support.checks import failures
from stations.support.repair.session import Assessment, Severity

MAX_LOG_CHARS = 1_000_000


class _Ran(NamedTuple):
    check: Check
    result: CheckResult
    verdict: str
    output: str
    failures: frozenset[str]
    broken: bool


async def verify_tree(assignment: Assignment, snapshot: str | None, ports: Ports) -> Assessment:
    """Formatters first, then the checks that the change touches. A failure is run once more."""
    snapshot = await _format(assignment, snapshot, ports)
    async with assignment.workbench(snapshot, ports) as bench:
        changed, stale = bench.workspace.changed_paths, bench.workspace.dependencies_changed()
        ran = await _run_all(touched(assignment.toolchain.checks, changed), assignment, bench, ports)
        refused = list(bench.refused)
    for index, first in enumerate(ran):
        if not first.result.acceptable and first.result.exit_code is not None:
            async with assignment.workbench(snapshot, ports) as bench:
                (second,) = await _run_all([first.check], assignment, bench, ports)
            if second.result.acceptable:
                ran[index] = second._replace(result=second.result.but(flaky=True))
    assessment = await _assess(snapshot, ran, refused, ports)
    return assessment.but(stale_dependencies=stale if assignment.toolchain.setup else ())


async def run_checks(assignment: Assignment, snapshot: str | None, ports: Ports) -> Assessment:
    """Every check, once."""
    async with assignment.workbench(snapshot, ports) as bench:
        await bench.prepare()  # even with no checks, so that a setup that fails does so now
        ran = await _run_all(assignment.toolchain.checks, assignment, bench, ports)
        return await _assess(snapshot, ran, bench.refused, ports)


async def failing_checks(assignment: Assignment, ports: Ports, snapshot: str | None) -> str | None:
    assessment = await run_checks(assignment, snapshot, ports)
    return await ports.read_text(assessment.evidence) if assessment.failures else None


def touched(checks: Sequence[Check], changed: Sequence[str]) -> Sequence[Check]:
    """All of them if a changed path belongs to no check, since nothing says what that path affects."""
    from pathspec import GitIgnoreSpec

    matched = {check: set(GitIgnoreSpec.from_lines(check.paths or ["*"]).match_files(changed)) for check in checks}
    covered = set().union(*matched.values())
    return [check for check in checks if matched[check]] if changed and covered == set(changed) else checks


async def _format(assignment: Assignment, snapshot: str | None, ports: Ports) -> str | None:
    if snapshot is None or not assignment.toolchain.fix:
        return snapshot
    async with assignment.workbench(snapshot, ports) as bench:
        for step in assignment.toolchain.fix:
            ended = await _execute(step, bench, ports)  # its status is no verdict: a check gives that
            await ports.note(f"Fixed with {step.name} ({ended.describe()})")
        fixed = (await bench.workspace.capture()).snapshot
    return None if fixed == UNCHANGED else fixed


async def _run_all(checks: Sequence[Check], assignment: Assignment, bench: Workbench, ports: Ports) -> list[_Ran]:
    ran: list[_Ran] = []
    for check in checks:
        if ran:
            await bench.workspace.undo_edits()
        ran.append(await _run(check, assignment, bench, ports))
    return ran


async def _execute(step: Invocation, bench: Workbench, ports: Ports) -> Exit:
    await ports.note(f"Running {step.name}")
    try:
        return await bench.run(step.argv, step.cwd, step.timeout_ms, MAX_LOG_CHARS)
    except ProgramMissing as missing:
        # It ran on the base commit, so if it lives in the repository it is the change that broke it.
        own = step.cwd != "." or ("/" in step.argv[0] and not step.argv[0].startswith("/"))
        if own and bench.workspace.changed_paths:
            return Exit(127, str(missing), "", 0)
        raise


async def _run(check: Check, assignment: Assignment, bench: Workbench, ports: Ports) -> _Ran:
    ended = await _execute(check, bench, ports)
    output = ports.redact(ended.explained())
    empty = failures.ran_nothing(output)
    passed = ended.code == 0 and not empty
    found, broken = (frozenset[str](), False) if passed else failures.derive(output)
    if ended.code is None:  # what it did not get to is unknown, so no waiver of what it printed covers it
        found, broken = found | {"timed out"}, True
    waivers = [each for each in assignment.waivers if each.check == check.name and found <= set(each.failures)]
    result = CheckResult(
        name=check.name,
        passed=passed,
        exit_code=ended.code,
        duration_ms=ended.duration_ms,
        output=await ports.keep_text(output),
        waiver=waivers[-1] if waivers and not passed else None,
    )
    verdict = "it found no test to run" if empty else ended.describe()
    await ports.note(
        f"Passed: {check.name}" if passed else f"{'Waived' if waivers else 'Failed'}: {check.name} ({verdict})"
    )
    return _Ran(check, result, verdict, output, found, broken)


async def _assess(snapshot: str | None, ran: Sequence[_Ran], refused: Sequence[str], ports: Ports) -> Assessment:
    failed = [each for each in ran if not each.result.acceptable]
    share = ports.settings.tools.max_command_output_chars // max(1, len(failed))
    evidence = [
        f"{command_line(each.check)} failed ({each.verdict}):\n{fenced(clip(each.output, share))}" for each in failed
    ]
    return Assessment(
        snapshot=snapshot,
        by_source={each.check.name: tuple(sorted(each.failures)) for each in failed},
        severity=Severity.BROKEN if any(each.broken for each in failed) else Severity.FAILING,
        evidence=await ports.keep_text("\n\n".join(evidence)),
        results=tuple(each.result for each in ran),
        refused_hosts=tuple(dict.fromkeys(refused))[:20],
    )


def command_line(check: Check) -> str:
    return f"`{shlex.join(check.argv)}`" + ("" if check.cwd == "." else f" in `{check.cwd}`")
