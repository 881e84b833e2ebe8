"""Assesses one tree with the run's pinned checks, in a workspace that is built anew from the tree's snapshot."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from common.markdown import fenced
from common.shell import script_of
from common.text import clip
from contracts.checks import Check, CheckResult, Waiver
from contracts.conversation import Note
from contracts.ports.workbench import Workbench
from contracts.ports.workspace import UNCHANGED
from contracts.recipes import Recipe
from contracts.run import Repository
from contracts.station import Ports
from contracts.values import digest_of
from stations.support.assignment import Assignment
from stations.support.checks import failures
from stations.support.checks.assessment import Assessment, Severity
from stations.support.checks.runner import CheckOutcome, run_checks, run_command

MAX_REFUSED_HOSTS = 20
MAX_NEW_DEPENDENCIES = 50

_A_GO_TEST_PASSED = re.compile(r"^(=== (RUN|PAUSE|CONT|NAME)|\s*--- PASS:) .*\n", re.MULTILINE)


class _JudgedCheck(NamedTuple):
    """A check's outcome, with its failures named and the run's waivers applied."""

    check: Check
    result: CheckResult
    reason: str
    output: str
    failures: frozenset[str]
    broken: bool


async def verify_tree(assignment: Assignment, snapshot: str | None, ports: Ports) -> Assessment:
    """Runs the formatters, then the checks that the change touches. A check that fails is run once more."""
    snapshot = await _format(assignment, snapshot, ports)
    async with assignment.workbench(snapshot, ports) as bench:
        checks = touched(assignment.recipe.checks, bench.workspace.changed_paths)
        stale = bench.workspace.dependencies_changed()
        added = (await bench.workspace.dependency_change()).added[:MAX_NEW_DEPENDENCIES]
        first_runs = await _run(checks, bench, assignment.waivers, ports)
        refused = list(bench.refused)
    judged = [await _rerun_if_failed(each, assignment, snapshot, ports) for each in first_runs]
    assessment = await _assess(snapshot, judged, refused, ports)
    return assessment.but(stale_dependencies=stale if assignment.recipe.setup else (), new_dependencies=added)


async def assess_tree(assignment: Assignment, snapshot: str | None, ports: Ports) -> Assessment:
    """Runs every check once, with no formatter and no second run."""
    async with assignment.workbench(snapshot, ports) as bench:
        judged = await _run(assignment.recipe.checks, bench, assignment.waivers, ports)
    return await _assess(snapshot, judged, bench.refused, ports)


async def baseline(assignment: Assignment, ports: Ports) -> Assessment:
    """Assesses the base commit. The journal keeps the result, so the checks run once for the whole run."""
    saved = await ports.journal.read(_baseline_name(assignment.repository, assignment.recipe))
    if saved and isinstance(saved[-1], Note):
        return Assessment.model_validate(saved[-1].data)
    async with assignment.workbench(None, ports) as bench:
        await bench.prepare()  # even with no checks, so that a setup that fails does so now
        outcomes = [each async for each in run_checks(bench, assignment.recipe.checks, ports.note)]
    return await record_baseline(assignment.repository, assignment.recipe, outcomes, bench.refused, ports)


async def record_baseline(
    repository: Repository, recipe: Recipe, outcomes: Sequence[CheckOutcome], refused: Sequence[str], ports: Ports
) -> Assessment:
    judged = [await _judge(outcome, (), ports) for outcome in outcomes]
    assessment = await _assess(None, judged, refused, ports)
    text = f"Before any change: {len(assessment.failures) or 'nothing'} failing"
    await ports.journal.append(_baseline_name(repository, recipe), Note(text=text, data=assessment.plain()))
    return assessment


def _baseline_name(repository: Repository, recipe: Recipe) -> str:
    return f"/baseline-{digest_of(repository.canonical() + recipe.canonical())[:12]}"


async def failing_checks(assignment: Assignment, ports: Ports, snapshot: str | None) -> str | None:
    """The output of the checks that fail on this tree, or None if none does."""
    assessment = await assess_tree(assignment, snapshot, ports)
    return await ports.read_text(assessment.evidence) if assessment.failures else None


def touched(checks: Sequence[Check], changed: Sequence[str]) -> Sequence[Check]:
    """The checks whose paths the change touches. A path that belongs to no check may affect any, so all are run."""
    from pathspec import GitIgnoreSpec

    matched = {check: set(GitIgnoreSpec.from_lines(check.paths or ["*"]).match_files(changed)) for check in checks}
    covered = set().union(*matched.values())
    if not changed or covered != set(changed):
        return checks
    return [check for check in checks if matched[check]]


def command_line(check: Check) -> str:
    command = f"`{script_of(check.argv)}`"
    return command if check.cwd == "." else f"{command} in `{check.cwd}`"


async def _format(assignment: Assignment, snapshot: str | None, ports: Ports) -> str | None:
    if snapshot is None or not assignment.recipe.fix:
        return snapshot
    async with assignment.workbench(snapshot, ports) as bench:
        for formatter in assignment.recipe.fix:
            # A formatter's exit status is only shown. The checks decide whether the tree is good.
            ended = await run_command(bench, formatter, ports.note)
            await ports.note(f"Fixed with {formatter.name} ({ended.describe()})")
        formatted = (await bench.workspace.capture()).snapshot
    return None if formatted == UNCHANGED else formatted


async def _rerun_if_failed(
    first: _JudgedCheck, assignment: Assignment, snapshot: str | None, ports: Ports
) -> _JudgedCheck:
    timed_out = first.result.exit_code is None
    if first.result.acceptable or timed_out:
        return first
    async with assignment.workbench(snapshot, ports) as bench:
        (second,) = await _run([first.check], bench, assignment.waivers, ports)
    if not second.result.acceptable:
        return first
    return second._replace(result=second.result.but(flaky=True))


async def _run(
    checks: Sequence[Check], bench: Workbench, waivers: Sequence[Waiver], ports: Ports
) -> list[_JudgedCheck]:
    judged = []
    async for outcome in run_checks(bench, checks, ports.note):
        judged.append(await _judge(outcome, waivers, ports))
        await ports.note(_progress_line(judged[-1]))
    return judged


async def _judge(outcome: CheckOutcome, waivers: Sequence[Waiver], ports: Ports) -> _JudgedCheck:
    check = outcome.check
    ended = outcome.exit
    output = ports.redact(ended.explained())
    result = CheckResult(
        name=check.name,
        passed=outcome.passed,
        exit_code=ended.code,
        duration_ms=ended.duration_ms,
        output=await ports.keep_text(output),
    )
    reason = "it found no test to run" if outcome.found_no_test else ended.describe()
    if outcome.passed:
        return _JudgedCheck(check, result, reason, output, frozenset(), broken=False)
    found, broken = failures.derive(output)
    if ended.code is None:
        # The tests that it did not reach are unknown, so a waiver of the failures that it printed must not cover it.
        found |= {"timed out"}
        broken = True
    covering = [each for each in waivers if each.check == check.name and found <= set(each.failures)]
    if covering:
        result = result.but(waiver=covering[-1])
    return _JudgedCheck(check, result, reason, output, found, broken)


def _progress_line(judged: _JudgedCheck) -> str:
    if judged.result.passed:
        return f"Passed: {judged.check.name}"
    verdict = "Waived" if judged.result.waiver else "Failed"
    return f"{verdict}: {judged.check.name} ({judged.reason})"


def _evidence(failed: _JudgedCheck, max_chars: int) -> str:
    output = clip(_A_GO_TEST_PASSED.sub("", failed.output), max_chars)
    return f"{command_line(failed.check)} failed ({failed.reason}):\n{fenced(output)}"


async def _assess(
    snapshot: str | None, judged: Sequence[_JudgedCheck], refused: Sequence[str], ports: Ports
) -> Assessment:
    failed = [each for each in judged if not each.result.acceptable]
    share = ports.settings.tools.max_command_output_chars // max(1, len(failed))
    evidence = [_evidence(each, share) for each in failed]
    return Assessment(
        snapshot=snapshot,
        by_source={each.check.name: tuple(sorted(each.failures)) for each in failed},
        severity=Severity.BROKEN if any(each.broken for each in failed) else Severity.FAILING,
        evidence=await ports.keep_text("\n\n".join(evidence)),
        results=tuple(each.result for each in judged),
        refused_hosts=tuple(dict.fromkeys(refused))[:MAX_REFUSED_HOSTS],
    )
