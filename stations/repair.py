"""Driving a repair session: assess, let the repair role try, assess again. Each revision is journalled."""

from collections.abc import Awaitable, Callable
from functools import partial

from contracts.agent import Ending, Report, Task
from contracts.checks import CheckResult
from contracts.conversation import Message
from contracts.errors import NeedsPerson, StepFailure
from contracts.facts import Change, Facts, Verification
from contracts.station import Ports
from contracts.text import clip
from contracts.values import Digest, Value
from stations.assignment import Assignment, opening
from stations.checking import failing_checks
from stations.concerns import find_concerns
from stations.prompting import render
from stations.repair_session import Assessment, Revision, Session

MAX_DIFF_CHARS = 30_000

Assess = Callable[[str | None], Awaitable[Assessment]]


class Repaired(Value):
    """A tree with nothing left against it."""

    snapshot: Digest | None
    results: tuple[CheckResult, ...]
    concerns: tuple[str, ...]
    repairs: int
    held_back: tuple[str, ...]

    def facts(self, before: Change | None) -> Facts:
        verification = Verification(
            snapshot=self.snapshot, results=self.results, concerns=self.concerns, repairs=self.repairs
        )
        if not self.repairs:
            return Facts(verification=verification)
        before = before or Change(snapshot=None, summary="")
        held_back = tuple(dict.fromkeys((*before.held_back, *self.held_back)))
        return Facts(change=before.but(snapshot=self.snapshot, held_back=held_back), verification=verification)


async def repair_until_clean(assignment: Assignment, ports: Ports, assess: Assess) -> Repaired:
    session = await _open(assignment, ports, assess)
    while not session.clean:
        if session.exhausted:
            raise await _exhaustion(session, assignment, ports)
        ending = await _attempt(session, assignment, ports)
        revision = Revision(
            snapshot=ending.snapshot,
            assessment=await assess(ending.snapshot),
            strategy=session.strategy,
            summary=clip(ending.report.summary or "", 600),
            held_back=ending.held_back,
        )
        session = await _save(session.after(revision), ports)
    latest = session.latest
    return Repaired(
        snapshot=latest.snapshot,
        results=latest.assessment.results,
        concerns=find_concerns(await diff_text(assignment, latest.snapshot, ports)),
        repairs=len(session.attempts),
        held_back=latest.held_back,
    )


async def diff_text(assignment: Assignment, snapshot: str | None, ports: Ports) -> str:
    return (await ports.workspaces.diff(assignment.repository, snapshot)).decode(errors="replace")


async def _open(assignment: Assignment, ports: Ports, assess: Assess) -> Session:
    turns = ports.settings.limits.max_repair_turns
    saved = await ports.journal.read("repair")
    if not saved:
        first = Revision(snapshot=assignment.snapshot, assessment=await assess(assignment.snapshot))
        return await _save(Session(revisions=(first,), turns_left=turns), ports)
    session = Session.model_validate(saved[-1].data)
    if session.exhausted and saved[-1].resumes < ports.resumes:
        again = session.latest.but(assessment=await assess(session.latest.snapshot), strategy=None)
        return await _save(session.renewed(again, max(1, turns)), ports)
    return session


async def _save(session: Session, ports: Ports) -> Session:
    left = len(session.latest.assessment.failures)
    text = f"Revision {len(session.revisions)}: {left} failing" if left else "Nothing is failing"
    if left and not session.exhausted:
        text += f"; repairing ({session.strategy})"
    await ports.journal.append("repair", Message(role="note", text=text, data=session.model_dump(mode="json")))
    return session


async def _attempt(session: Session, assignment: Assignment, ports: Ports) -> Ending[Report]:
    start = session.starting_point

    async def variables() -> dict[str, object]:
        return {
            "strategy": session.strategy,
            "evidence": await ports.read_text(start.assessment.evidence),
            "diff": clip(await diff_text(assignment, start.snapshot, ports), MAX_DIFF_CHARS),
            "attempts": session.attempts,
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
    except StepFailure as failure:  # giving up is an attempt that changed nothing: the next strategy's turn
        return Ending(Report(status="error", summary=str(failure)), session.latest.snapshot, ())


async def _exhaustion(session: Session, assignment: Assignment, ports: Ports) -> NeedsPerson:
    artifacts: dict[str, str] = {}
    for name, revision in (("latest", session.latest), ("best", session.best)):
        diff = await ports.workspaces.diff(assignment.repository, revision.snapshot)
        artifacts |= {f"{name}-diff": await ports.blobs.put(diff), f"{name}-evidence": revision.assessment.evidence}
    failures = session.latest.assessment.failures
    listed = "; ".join(failures[:3]) + (f"; and {len(failures) - 3} more" if len(failures) > 3 else "")
    message = (
        f"Repair gave up after {len(session.attempts)} attempts. Still failing: {listed}. "
        "The latest and the best revision are kept. Resume with a --note that says what to try."
    )
    return NeedsPerson("repair_exhausted", message, artifacts)
