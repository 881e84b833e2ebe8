"""The `prove_fix` station. The fix has passed its checks; its tests alone, on the base commit, must fail them."""

import re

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

ARTIFACT = "proof"

_SUPPORT = re.compile(r"(^|/)(conftest\.py$|(testdata|fixtures?|__fixtures__|__snapshots__|__mocks__)/)")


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


def project(context: StepContext, options: Options) -> Request:
    verification = context.facts.current_verification
    return Request(
        assignment=Assignment.of(context),
        # Once the pull request is open the base holds the fix, and the first proof stands.
        wanted=options.when in (None, *context.facts.artifacts) and context.facts.pull is None,
        last_try=context.visit >= options.tries,
        on_the_fix=verification.results if verification else (),
    )


async def operate(request: Request, ports: Ports) -> Outcome:
    assignment = request.assignment
    if not (request.wanted and assignment.snapshot):
        return Outcome()
    fix = Snapshot.model_validate_json(await ports.blobs.get(assignment.snapshot))
    tests = {
        path: version
        for path, version in fix.files.items()
        if version and (TEST_FILE.search(path) or _SUPPORT.search(path))
    }
    failing: list[str] = []
    broken, output = False, ""
    if tests:
        alone = await ports.blobs.put(fix.but(files=tests).canonical().encode())
        before, found = (
            (await baseline(assignment, ports)).by_source,
            await assess_tree(assignment.but(waivers=()), alone, ports),
        )
        for result in request.on_the_fix:
            excused = {*before.get(result.name, ()), *(result.waiver.failures if result.waiver else ())}
            failing += [each for each in found.by_source.get(result.name, ()) if each not in excused]
        broken, output = found.severity == Severity.BROKEN, clip(await ports.read_text(found.evidence), 1500)
    text = render(
        "proof",
        base=assignment.repository.base,
        tests=sorted(tests),
        failing=failing,
        broken=broken,
        output=output,
        last_try=request.last_try,
    )
    return Outcome(proved=bool(failing) and not broken, report=await ports.keep_text(text + "\n"))


def reduce(request: Request, outcome: Outcome) -> Reduction:
    if outcome.report is None:
        return Reduction(outcome="skipped")
    verdict = "proved" if outcome.proved else "unproved" if request.last_try else "again"
    return Reduction(outcome=verdict, writes=Facts(artifacts={ARTIFACT: outcome.report}))


STATION = Station(Options, Request, Outcome, project, operate, reduce)
