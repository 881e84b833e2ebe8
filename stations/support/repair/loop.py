"""Driving a repair session: assess, let the repair role try, assess again. Each revision is journalled."""

from collections.abc import Awaitable, Callable
from functools import partial

from common.text import clip, one_line
from contracts.conversation import Note
from contracts.errors import Blocked, NeedsPerson, PauseKind, StepFailure
from contracts.facts import Change, Facts, Verification
from contracts.ports.agent import Report, Task, TaskResult
from contracts.station import Ports
from contracts.values import Value, digest_of
from stations.support.assignment import Assignment, combine
from stations.support.checks.assessment import Assessment, Severity
from stations.support.checks.concerns import find_concerns
from stations.support.checks.verification import baseline, failing_checks
from stations.support.prompt.first_prompt import opening
from stations.support.prompt.templates import render
from stations.support.repair.session import Candidate, RepairSession

MAX_DIFF_CHARS = 30_000
MAX_LISTED = 10

Assess = Callable[[str | None], Awaitable[Assessment]]


class RepairResult(Value):
    """A tree with nothing left against it."""

    verification: Verification
    held_back: tuple[str, ...]
    summary: str  # of the repair that succeeded

    def facts(self, before: Change) -> Facts:
        snapshot = self.verification.snapshot
        change = combine(before, Change(snapshot=snapshot, summary=self.summary, held_back=self.held_back))
        return Facts(change=change if change != before else None, verification=self.verification)


async def repair_until_clean(assignment: Assignment, ports: Ports, assess: Assess) -> RepairResult:
    session = await _open(assignment, ports, assess)
    while not session.clean:
        if session.exhausted:
            reason = f"Repair gave up after {len(session.attempts)} attempts. Resume with a note that says what to try."
            raise await _pause("repair_exhausted", reason, session, assignment, ports)
        try:
            session = await _record(await _attempt(session, assignment, ports), session, assess, ports)
        except Blocked as blocked:
            if blocked.snapshot != session.latest.snapshot:  # it may have mended some things before it stopped
                session = await _record(TaskResult(Report(status="blocked"), blocked.snapshot), session, assess, ports)
            if not session.clean:
                raise await _pause("blocked", str(blocked), session, assignment, ports) from None
    latest = session.latest.assessment
    stale = [
        f"{path}: changed after setup last ran, so the checks did not test it" for path in latest.stale_dependencies
    ]
    verification = Verification(
        snapshot=latest.snapshot,
        results=latest.results,
        concerns=(
            *find_concerns(await diff_text(assignment, latest.snapshot, ports), assignment.toolchain.checks),
            *stale,
        ),
        repairs=len(session.attempts),
        refused_hosts=latest.refused_hosts,
    )
    return RepairResult(
        verification=verification,
        held_back=session.latest.held_back,
        summary=f"Then repaired: {said}" if (said := session.latest.summary) else "",
    )


async def diff_text(assignment: Assignment, snapshot: str | None, ports: Ports) -> str:
    return (await ports.workspaces.diff(assignment.repository, snapshot, since=assignment.fork)).decode(
        errors="replace"
    )


async def _open(assignment: Assignment, ports: Ports, assess: Assess) -> RepairSession:
    turns = ports.settings.limits.max_repair_turns
    terms = digest_of(assignment.toolchain.canonical() + str(len(assignment.waivers)))
    saved = [entry for entry in await ports.journal.read("repair") if isinstance(entry, Note)]
    if not saved:
        first = Candidate(assessment=await assess(assignment.snapshot))
        return await _save(RepairSession(revisions=(first,), turns_left=turns, terms=terms), ports)
    session = RepairSession.model_validate(saved[-1].data)
    if session.clean or not (session.terms != terms or (session.exhausted and saved[-1].resumes < ports.resumes)):
        return session
    again = session.latest.but(assessment=await assess(session.latest.snapshot), strategy=None)
    return await _save(session.renewed(again, max(1, turns)).but(terms=terms), ports)


async def _record(ending: TaskResult[Report], session: RepairSession, assess: Assess, ports: Ports) -> RepairSession:
    summary = clip(ending.report.summary or "", 600)
    assessment = await assess(ending.snapshot)
    if assessment.snapshot is None and session.revisions[0].snapshot and not assessment.failures:
        evidence = await ports.keep_text(
            "The checks pass only because the whole change has been undone. The goal must still be met."
        )
        assessment = assessment.but(
            by_source={"the change": ["it was undone"]}, severity=Severity.BROKEN, evidence=evidence
        )
    revision = Candidate(assessment=assessment, strategy=session.strategy, summary=summary, held_back=ending.held_back)
    return await _save(session.after(revision), ports)


async def _save(session: RepairSession, ports: Ports) -> RepairSession:
    left = len(session.latest.assessment.failures)
    text = f"Revision {len(session.revisions)}: {left} failing" if left else "Nothing is failing"
    if left and not session.exhausted:
        text += f"; repairing ({session.strategy})"
    await ports.journal.append("repair", Note(text=text, data=session.model_dump(mode="json")))
    return session


async def _attempt(session: RepairSession, assignment: Assignment, ports: Ports) -> TaskResult[Report]:
    start = session.starting_point

    async def variables() -> dict[str, object]:
        return {
            "strategy": session.strategy,
            "evidence": await ports.read_text(start.assessment.evidence),
            "diff": clip(await diff_text(assignment, start.snapshot, ports), MAX_DIFF_CHARS),
            "attempts": session.attempts,
            "predating": sorted(set(start.assessment.failures) & set((await baseline(assignment, ports)).failures)),
            "stale": start.assessment.stale_dependencies,
        }

    follow_ups = {
        f"revision-{number}": render("repair_again", evidence=await ports.read_text(each.assessment.evidence))
        for number, each in enumerate(session.revisions, start=1)
        if number > session.since + 1
    }
    task = Task(
        conversation=f"repair-{session.since + 1}-{session.strategy}",
        role=assignment.role,
        repository=assignment.repository,
        snapshot=start.snapshot,
        toolchain=assignment.toolchain,
        opening=opening(assignment, ports, "repair", variables),
        report=Report,
        follow_ups=follow_ups,
        edits=True,
        stronger=session.strategy == "rethink",
        failing_checks=partial(failing_checks, assignment, ports),
    )
    try:
        return await ports.agent.perform(task)
    except StepFailure as failure:  # giving up is an attempt too, and the checks judge what it left
        return TaskResult(Report(status="error", summary=str(failure)), failure.snapshot)


async def _pause(
    kind: PauseKind, reason: str, session: RepairSession, assignment: Assignment, ports: Ports
) -> NeedsPerson:
    artifacts: dict[str, str] = {}
    for name, revision in (("latest", session.latest), ("best", session.best)):
        diff = await ports.workspaces.diff(assignment.repository, revision.snapshot)
        artifacts |= {f"{name}-diff": await ports.blobs.put(diff), f"{name}-evidence": revision.assessment.evidence}
    latest, before = session.latest.assessment, (await baseline(assignment, ports)).failures
    new, old = ([each for each in latest.failures if (each in before) == predates] for predates in (False, True))
    lines = [
        clip(reason, 800),
        *_listed("Failing since the change", new),
        *_listed("Failing before the change too", old),
    ]
    # Nobody is offered a waiver of new failures that they were not shown.
    failing = [result.name for result in latest.results if not result.acceptable and len(new) <= MAX_LISTED]
    waivable = {check: latest.by_source[check] for check in failing}
    return NeedsPerson(kind, "\n".join(lines), artifacts=artifacts, waivable=waivable)


def _listed(heading: str, failures: list[str]) -> list[str]:
    more = [f"  and {len(failures) - MAX_LISTED} more"] if len(failures) > MAX_LISTED else []
    return [f"{heading}:", *(f"  {one_line(each, 140)}" for each in failures[:MAX_LISTED]), *more] if failures else []
