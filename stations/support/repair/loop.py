"""Drives a repair session: assess the tree, let the repair role try, assess again. The journal keeps each candidate."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from common.text import clip, one_line
from contracts.conversation import Note
from contracts.errors import Blocked, StepFailure
from contracts.facts import Verification
from contracts.ports.agent import Report, TaskResult
from contracts.ports.workspace import UNCHANGED
from contracts.station import Ports
from contracts.values import digest_of
from stations.support.assignment import Assignment
from stations.support.checks.assessment import Assessment, Severity
from stations.support.checks.concerns import find_concerns
from stations.support.checks.verification import baseline
from stations.support.conversations import converse
from stations.support.prompt.first_prompt import FirstPrompt
from stations.support.prompt.templates import render
from stations.support.repair.pause import pause_for_help
from stations.support.repair.result import RepairResult
from stations.support.repair.session import Candidate, RepairSession

MAX_SUMMARY_CHARS = 600

Assess = Callable[[str | None], Awaitable[Assessment]]


async def repair_until_clean(assignment: Assignment, ports: Ports, assess: Assess) -> RepairResult:
    """Raises NeedsPerson if the session is exhausted or the repair role is blocked."""
    return await _RepairLoop(assignment, ports, assess).run()


@dataclass(frozen=True)
class _RepairLoop:
    assignment: Assignment
    ports: Ports
    assess: Assess

    async def run(self) -> RepairResult:
        session = await self._open()
        while not session.clean:
            if session.exhausted:
                count = len(session.attempts)
                reason = f"Repair gave up after {count} attempts. Resume with a note that says what to try."
                raise await pause_for_help("repair_exhausted", reason, session, self.assignment, self.ports)
            try:
                session = await self._record(session, await self._attempt(session))
            except Blocked as blocked:
                if blocked.snapshot != session.latest.snapshot:  # it may have fixed something before it stopped
                    session = await self._record(session, TaskResult(Report(status="blocked"), blocked.snapshot))
                if not session.clean:
                    raise await pause_for_help("blocked", str(blocked), session, self.assignment, self.ports) from None
        return await self._result(session)

    async def _open(self) -> RepairSession:
        """Starts a session or loads the saved one, which is renewed if a person has given it a reason to go on."""
        turns = self.ports.settings.limits.max_repair_turns
        terms = digest_of(self.assignment.recipe.canonical() + str(len(self.assignment.waivers)))
        saved = [entry for entry in await self.ports.journal.read("repair") if isinstance(entry, Note)]
        if not saved:
            first = Candidate(assessment=await self.assess(self.assignment.snapshot))
            return await self._save(RepairSession(candidates=(first,), turns_left=turns, terms=terms))
        session = RepairSession.model_validate(saved[-1].data)
        terms_changed = session.terms != terms
        was_resumed = session.exhausted and saved[-1].resumes < self.ports.resumes
        if session.clean or not (terms_changed or was_resumed):
            return session
        reassessed = session.latest.but(assessment=await self.assess(session.latest.snapshot), strategy=None)
        return await self._save(session.renewed(reassessed, max(1, turns)).but(terms=terms))

    async def _attempt(self, session: RepairSession) -> TaskResult[Report]:
        follow_ups = {
            f"revision-{number}": render("repair_again", evidence=await self.ports.read_text(each.assessment.evidence))
            for number, each in enumerate(session.candidates, start=1)
            if number > session.since + 1
        }
        try:
            return await converse(
                self.assignment.at(session.starting_point.snapshot),
                self.ports,
                f"repair-{session.since + 1}-{session.strategy}",
                FirstPrompt("repair", lambda: self._prompt_variables(session)),
                Report,
                follow_ups=follow_ups,
                edits=True,
                stronger=session.strategy == "rethink",
                may_run_checks=True,
            )
        except StepFailure as failure:  # giving up counts as an attempt, and the tree that it left is assessed
            return TaskResult(Report(status="error", summary=str(failure)), failure.snapshot)

    async def _prompt_variables(self, session: RepairSession) -> dict[str, object]:
        start = session.starting_point.assessment
        failing_before = (await baseline(self.assignment, self.ports)).failures
        return {
            "strategy": session.strategy,
            "evidence": await self.ports.read_text(start.evidence),
            "attempts": session.attempts,
            "predating": sorted(set(start.failures) & set(failing_before)),
            "stale": start.stale_dependencies,
        }

    async def _record(self, session: RepairSession, attempt: TaskResult[Report]) -> RepairSession:
        assessment = await self.assess(attempt.snapshot)
        was_undone = assessment.snapshot is None and session.candidates[0].snapshot is not None
        if was_undone and not assessment.failures:
            evidence = await self.ports.keep_text(
                "The checks pass only because the whole change has been undone. The goal must still be met."
            )
            assessment = assessment.but(
                by_source={"the change": ["it was undone"]}, severity=Severity.BROKEN, evidence=evidence
            )
        candidate = Candidate(
            assessment=assessment,
            strategy=session.strategy,
            summary=clip(attempt.report.summary or "", MAX_SUMMARY_CHARS),
            held_back=attempt.held_back,
        )
        return await self._save(session.after(candidate))

    async def _save(self, session: RepairSession) -> RepairSession:
        """The note names the latest tree, so that `forge diff` shows it even if a formatter made it and no tool did."""
        note = Note(
            text=_progress_line(session),
            data=session.model_dump(mode="json"),
            snapshot=session.latest.snapshot or UNCHANGED,
            base=self.assignment.repository.base,
            fork=self.assignment.fork,
        )
        await self.ports.journal.append("repair", note)
        return session

    async def _result(self, session: RepairSession) -> RepairResult:
        latest = session.latest
        assessment = latest.assessment
        diff = await self.assignment.at(latest.snapshot).diff(self.ports)
        untested = [
            f"{path}: changed after setup last ran, so the checks did not test it"
            for path in assessment.stale_dependencies
        ]
        verification = Verification(
            snapshot=latest.snapshot,
            results=assessment.results,
            concerns=(*find_concerns(diff, self.assignment.recipe.checks), *untested),
            new_dependencies=[one_line(each, 200) for each in assessment.new_dependencies],
            repairs=len(session.attempts),
            refused_hosts=assessment.refused_hosts,
        )
        summary = f"Then repaired: {latest.summary}" if latest.summary else ""
        return RepairResult(verification=verification, held_back=latest.held_back, summary=summary)


def _progress_line(session: RepairSession) -> str:
    if session.clean:
        return "Nothing is failing"
    line = f"Revision {len(session.candidates)}: {len(session.latest.assessment.failures)} failing"
    return line if session.exhausted else f"{line}; repairing ({session.strategy})"
