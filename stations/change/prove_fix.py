"""The `prove_fix` station: runs a verified fix's tests on the base commit, without the fix, where they must fail."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from pydantic import Field

from common.text import clip
from contracts.checks import CheckResult
from contracts.events import Reduction
from contracts.facts import Facts
from contracts.ports.workspace import Snapshot
from contracts.station import Ports, Station, StepContext
from contracts.values import Digest, Name, Value
from stations.support.assignment import Assignment
from stations.support.checks.assessment import Severity
from stations.support.checks.concerns import TEST_FILE
from stations.support.checks.verification import assess_tree, baseline
from stations.support.prompt.templates import render
from stations.support.snapshots import read_snapshot

ARTIFACT = "proof"
MAX_OUTPUT_CHARS = 1500

_TEST_SUPPORT = re.compile(r"(^|/)(conftest\.py$|(testdata|fixtures?|__fixtures__|__snapshots__|__mocks__)/)")


class Options(Value):
    when: Name | None = None  # only in a run that has this artifact
    tries: int = Field(default=2, ge=1, le=5)


class Request(Value):
    assignment: Assignment
    wanted: bool
    last_try: bool
    on_the_fix: tuple[CheckResult, ...]


class Outcome(Value):
    proved: bool = False
    report: Digest | None = None


class _Trial(NamedTuple):
    """What the fix's tests do on the base commit."""

    failing: Sequence[str] = ()  # not counting those that failed there already, or are waived
    broken: bool = False
    output: str = ""


def project(context: StepContext, options: Options) -> Request:
    verification = context.facts.current_verification
    applies = options.when is None or options.when in context.facts.artifacts
    is_pushed = context.facts.pull is not None  # then the base holds the fix, so the first proof is kept
    return Request(
        assignment=Assignment.of(context),
        wanted=applies and not is_pushed,
        last_try=context.visit >= options.tries,
        on_the_fix=verification.results if verification else (),
    )


async def operate(request: Request, ports: Ports) -> Outcome:
    assignment = request.assignment
    if not (request.wanted and assignment.snapshot):
        return Outcome()
    fix = await read_snapshot(assignment.snapshot, ports)
    tests = {path: version for path, version in fix.files.items() if version and _is_for_tests(path)}
    trial = await _try_on_base(fix.but(files=tests), request, ports) if tests else _Trial()
    text = render(
        "proof",
        base=assignment.repository.base,
        tests=sorted(tests),
        failing=trial.failing,
        broken=trial.broken,
        output=trial.output,
        last_try=request.last_try,
    )
    return Outcome(proved=bool(trial.failing) and not trial.broken, report=await ports.keep_text(text + "\n"))


def reduce(request: Request, outcome: Outcome) -> Reduction:
    if outcome.report is None:
        return Reduction(outcome="skipped")
    if outcome.proved:
        verdict = "proved"
    elif request.last_try:
        verdict = "unproved"
    else:
        verdict = "again"
    return Reduction(outcome=verdict, writes=Facts(artifacts={ARTIFACT: outcome.report}))


async def _try_on_base(tests: Snapshot, request: Request, ports: Ports) -> _Trial:
    snapshot = await ports.blobs.put(tests.canonical().encode())
    failing_before = (await baseline(request.assignment, ports)).by_source
    assessment = await assess_tree(request.assignment.but(waivers=()), snapshot, ports)
    failing: list[str] = []
    for result in request.on_the_fix:
        excused = set(failing_before.get(result.name, ()))
        if result.waiver:
            excused.update(result.waiver.failures)
        failing += [each for each in assessment.by_source.get(result.name, ()) if each not in excused]
    output = clip(await ports.read_text(assessment.evidence), MAX_OUTPUT_CHARS)
    return _Trial(failing, assessment.severity == Severity.BROKEN, output)


def _is_for_tests(path: str) -> bool:
    return bool(TEST_FILE.search(path) or _TEST_SUPPORT.search(path))


STATION = Station(Options, Request, Outcome, project, operate, reduce)
