"""The `await_merge` station. Each time the pull request changes, it does the first of these that is due:

1. If it is merged, finish. If it is closed, ask a person.
2. Obey a command.
3. Hand open review threads to the next step.
4. Hand a CI failure to the next step.
5. Wait.

While it is open, each visit also posts the comments that earlier steps left pending, since their work is now pushed.
"""

from dataclasses import dataclass
from datetime import UTC, datetime

from common.markdown import code
from common.text import clip
from contracts.effects import Comment
from contracts.errors import ProviderRefusal
from contracts.events import Reduction
from contracts.facts import Facts, PendingComment, PullProgress
from contracts.gates import Gate, WatchGate
from contracts.ports.projects import Project
from contracts.station import NoOptions, Ports, Station, StepContext
from contracts.tickets.providers import CheckRun, Pull
from contracts.values import digest_of
from stations.support.pull.context import PullContext, closed_unmerged, pending_comment
from stations.support.pull.follow_up import FollowUp
from stations.support.pull.review_threads import open_threads

ARTIFACT = "pull-request"
MAX_CI_REPAIRS = 5
MAX_BOT_ROUNDS = 3
MAX_FAILURES_READ = 5
WAKE_MARGIN_MS = 100  # so that the wait for CI is over when the step wakes

Request = PullContext
Outcome = Reduction


def project(context: StepContext, options: NoOptions) -> Request:
    return PullContext.of(context)


async def operate(request: Request, ports: Ports) -> Outcome:
    progress = request.progress
    if not (request.ticket and request.opened and progress):
        return Reduction(outcome="unwatched")
    connected = ports.connected()
    pull = await connected.host.pull(request.key)
    if pull.state == "merged":
        return Reduction(outcome="merged", writes=Facts(pull=progress.but(merged=True, pending_comments=())))
    if pull.state == "closed":
        raise closed_unmerged(pull)
    if pull.head != progress.head:
        progress = progress.but(head=pull.head, head_since=datetime.now(UTC))
    comments = list(progress.pending_comments)
    visit = _Visit(request, ports, connected, pull, progress.but(pending_comments=(), follow_up=None), comments)
    return await visit.obey_commands() or await visit.handle_reviews() or await visit.handle_ci()


def reduce(request: Request, outcome: Outcome) -> Reduction:
    return outcome


@dataclass
class _Visit:
    """One visit to an open pull request. It collects progress and comments until a handler returns the outcome."""

    request: Request
    ports: Ports
    project: Project
    pull: Pull
    progress: PullProgress
    comments: list[PendingComment]

    @property
    def _repository(self) -> str:
        return self.request.assignment.repository.known_as

    async def obey_commands(self) -> Outcome | None:
        for command in self.request.commands:
            if not self._mark_handled(f"command-{digest_of(command.id)[:12]}"):
                continue
            if command.name == "rebase":
                return self._outcome("rebase")
            if command.name == "retry":
                self._reset_limits()
            else:
                verb = "waived" if command.name == "skip-gate" else "withdrew the waiver of"
                await self._say(f"{code(command.actor or 'An operator')} {verb} the check {code(command.check or '')}.")
        return None

    async def handle_reviews(self) -> Outcome | None:
        threads = await open_threads(self.project, self.request, self.progress.handled)
        if not threads:
            return None
        by_bots = all(each.by_bots for each in threads)
        if by_bots and self.progress.bot_rounds >= MAX_BOT_ROUNDS:
            if self._mark_handled("spent-bots"):
                await self._say(
                    f"Forge has answered bots and contributors {MAX_BOT_ROUNDS} times, and stops there. "
                    "To continue, an approver can comment or write `/forge retry`."
                )
            return None
        handles = tuple(item for thread in threads for item in thread.unanswered)
        follow_up = FollowUp(head=self.pull.head, handles=handles, threads=tuple(threads), by_bots=by_bots)
        return await self._hand_over("feedback", follow_up)

    async def handle_ci(self) -> Outcome:
        reported = await self.project.host.checks(self._repository, self.pull.head)
        counted = [each for each in reported if each.name not in self.request.skipped]
        failed = [each for each in counted if each.state == "failed"]
        is_running = any(each.state == "pending" for each in counted)
        left_ms = self._ci_wait_left_ms()
        if left_ms and (not reported or (failed and is_running)):
            # Give CI time to start, or to report all of its failures, so that one repair can cover them.
            return await self._wait("Waiting for CI", "ci-pending", "CI", wake_after_ms=left_ms)
        if failed:
            return await self._handle_failures(failed)
        if is_running:
            return await self._wait("Waiting for CI", "ci-pending", "CI")
        if not reported:
            return await self._handle_missing_ci()
        status = "CI has passed" if counted == reported else "CI has passed, or is waived"
        return await self._wait(status, "review-pending")

    def _ci_wait_left_ms(self) -> int | None:
        waited = datetime.now(UTC) - self.progress.head_since
        left_ms = round(1000 * (self.project.settings.checks_wait_seconds - waited.total_seconds()))
        return left_ms + WAKE_MARGIN_MS if left_ms > 0 else None

    async def _handle_missing_ci(self) -> Outcome:
        settings = self.project.settings
        blocks = settings.without_checks == "block"
        if self._mark_handled("no-checks"):
            then = "It stays blocked until one does." if blocks else "The only evidence is that of Forge's own checks."
            await self._say(
                f"No CI check has reported on {self.pull.head[:12]} in {settings.checks_wait_seconds} seconds. {then}"
            )
        if blocks:
            return await self._wait("No CI check has reported", "blocked", "CI")
        return await self._wait("No CI check has reported", "review-pending")

    async def _handle_failures(self, failed: list[CheckRun]) -> Outcome:
        key = "ci-" + digest_of(" ".join([self.pull.head, *(each.id for each in failed)]))[:12]
        shown = failed[:MAX_FAILURES_READ]
        names = ", ".join(code(each.name) for each in shown)
        if key in self.progress.handled:
            waits_for = "a rerun of CI, or an approver's `/forge skip-gate NAME`"
            return await self._wait(f"CI fails: {names}", "ci-pending", waits_for)
        if self.progress.ci_repairs < MAX_CI_REPAIRS:
            logs = {each.name: await self._log(each) for each in shown}
            return await self._hand_over("ci_failed", FollowUp(head=self.pull.head, handles=(key,), logs=logs))
        if self._mark_handled("spent-ci"):
            await self._say(
                f"{names} still fails after {MAX_CI_REPAIRS} repairs, so Forge stops there. "
                "Push a fix, or say `/forge retry` or `/forge skip-gate NAME`."
            )
        return await self._wait(f"CI still fails: {names}", "blocked", "an approver")

    async def _log(self, check: CheckRun) -> str:
        try:
            log = await self.project.host.log(self._repository, check.job) if check.job else ""
        except ProviderRefusal as refusal:
            log = f"Its log cannot be read: {refusal}"
        text = "\n".join(filter(None, [clip(check.summary, 4000), log]))
        return self.ports.redact(text or "It gave no log.")

    def _reset_limits(self) -> None:
        handled = [each for each in self.progress.handled if not each.startswith(("ci-", "spent-"))]
        self.progress = self.progress.but(ci_repairs=0, bot_rounds=0, handled=handled)

    def _mark_handled(self, key: str) -> bool:
        """False if it had been handled before."""
        if key in self.progress.handled:
            return False
        self.progress = self.progress.but(handled=(*self.progress.handled, key))
        return True

    async def _say(self, text: str) -> None:
        self.comments.append(await pending_comment(text, self.ports))

    async def _hand_over(self, outcome: str, follow_up: FollowUp) -> Outcome:
        self.progress = self.progress.but(follow_up=await self.ports.blobs.put(follow_up.canonical().encode()))
        return self._outcome(outcome)

    async def _wait(
        self, status: str, label: str, waits_for: str = "a person to review and merge", wake_after_ms: int | None = None
    ) -> Outcome:
        question = f"{status} on {self.pull.url}"
        digest = await self.ports.keep_text(f"{question}, at {self.pull.head}.\n")
        gate = WatchGate(
            question=question,
            artifact=ARTIFACT,
            digest=digest,
            wake_after_ms=wake_after_ms,
            label=label,
            waits_for=waits_for,
        )
        return self._outcome(gate=gate)

    def _outcome(self, outcome: str = "", gate: Gate | None = None) -> Outcome:
        comments = tuple(
            Comment(
                operation="reply" if each.thread else "comment",
                subject=f"pull-comment-{number}",
                place=self.request.place,
                text=each.text,
                thread=each.thread,
            )
            for number, each in enumerate(self.comments, start=1)
        )
        writes = Facts(pull=self.progress, artifacts={ARTIFACT: gate.digest} if gate else {})
        return Reduction(outcome=outcome, gate=gate, writes=writes, effects=comments)


STATION = Station(NoOptions, Request, Outcome, project, operate, reduce)
