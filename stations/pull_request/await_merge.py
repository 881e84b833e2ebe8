"""The `await_merge` station. Each time there is news it reads the pull request afresh, and does the one thing due:

1. Merged: done. Closed: ask.
2. Say what earlier steps owe, now that their work is pushed.
3. Obey a command; else hand on open review threads; else hand on a CI failure.
4. Else wait.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

from common.markdown import code
from common.text import clip
from contracts.effects import Comment
from contracts.errors import ProviderRefusal
from contracts.events import Reduction
from contracts.facts import Facts, PendingComment, PullProgress
from contracts.gates import Gate
from contracts.ports.projects import Project
from contracts.station import NoOptions, Ports, Station, StepContext
from contracts.tickets.providers import CheckRun, Pull
from contracts.values import Value, digest_of
from stations.support.pull_context import PullContext, closed, pending_comment
from stations.support.review_threads import Thread, open_threads

ARTIFACT = "pull-request"
MAX_CI_REPAIRS = 5
MAX_BOT_ROUNDS = 3
MAX_FAILURES_READ = 5


class FollowUp(Value):
    """What the step after this one is to act on."""

    head: str
    handles: tuple[str, ...]
    logs: Mapping[str, str] = {}
    threads: tuple[Thread, ...] = ()
    by_bots: bool = False


def project(context: StepContext, options: NoOptions) -> PullContext:
    return PullContext.of(context)


async def operate(pull_context: PullContext, ports: Ports) -> Reduction:
    progress = pull_context.progress
    if not (pull_context.ticket and pull_context.opened and progress):
        return Reduction(outcome="unwatched")
    connected = ports.connected()
    pull = await connected.host.pull(pull_context.key)
    if pull.state == "merged":
        return Reduction(outcome="merged", writes=Facts(pull=progress.but(merged=True, pending_comments=())))
    if pull.state == "closed":
        raise closed(pull)
    if pull.head != progress.head:
        progress = progress.but(head=pull.head, head_since=datetime.now(UTC))
    look = _Look(
        pull_context,
        ports,
        connected,
        pull,
        progress.but(pending_comments=(), follow_up=None),
        list(progress.pending_comments),
    )
    return await look.commands() or await look.reviews() or await look.checks()


def reduce(pull_context: PullContext, reduction: Reduction) -> Reduction:
    return reduction


@dataclass
class _Look:
    pull_context: PullContext
    ports: Ports
    project: Project
    pull: Pull
    progress: PullProgress
    said: list[PendingComment] = field(default_factory=list)

    async def commands(self) -> Reduction | None:
        for command in self.pull_context.commands:
            if not self._first_time(f"command-{digest_of(command.id)[:12]}"):
                continue
            if command.name == "rebase":
                return self._result(outcome="rebase")
            if command.name == "retry":
                others = [each for each in self.progress.handled if not each.startswith(("ci-", "spent-"))]
                self.progress = self.progress.but(ci_repairs=0, bot_rounds=0, handled=others)
            else:
                verb = "waived" if command.name == "skip-gate" else "withdrew the waiver of"
                await self._say(f"{code(command.actor or 'An operator')} {verb} the check {code(command.check or '')}.")
        return None

    async def reviews(self) -> Reduction | None:
        threads = await open_threads(self.project, self.pull_context, self.progress.handled)
        by_bots = all(each.by_bots for each in threads)
        if threads and by_bots and self.progress.bot_rounds >= MAX_BOT_ROUNDS:
            if self._first_time("spent-bots"):
                await self._say(
                    f"Forge has answered bots and contributors {MAX_BOT_ROUNDS} times, and stops there. "
                    "An approver's comment, or `/forge retry`, has it go on."
                )
            return None
        handles = tuple(remark for each in threads for remark in each.unanswered)
        return await self._hand_on("feedback", handles=handles, threads=threads, by_bots=by_bots) if threads else None

    async def checks(self) -> Reduction:
        repository, settings = self.pull_context.assignment.repository.known_as, self.project.settings
        reported = await self.project.host.checks(repository, self.pull.head)
        counted = [each for each in reported if each.name not in self.pull_context.skipped]
        failed, pending = ([each for each in counted if each.state == state] for state in ("failed", "pending"))
        left_ms = round(
            1000 * (settings.checks_wait_seconds - (datetime.now(UTC) - self.progress.head_since).total_seconds())
        )
        patience = left_ms + 100 if left_ms > 0 else None
        if failed and not (pending and patience):
            return await self._red(failed)
        if pending or (patience and not reported):
            return await self._wait("Waiting for CI", "ci-pending", "CI", None if pending and not failed else patience)
        if reported:
            return await self._wait(
                "CI has passed" if counted == reported else "CI has passed, or is waived", "review-pending"
            )
        blocks = settings.without_checks == "block"
        if self._first_time("no-checks"):
            then = "It stays blocked until one does." if blocks else "The only evidence is that of Forge's own checks."
            await self._say(
                f"No CI check has reported on {self.pull.head[:12]} in {settings.checks_wait_seconds} seconds. {then}"
            )
        return await self._wait("No CI check has reported", *(("blocked", "CI") if blocks else ("review-pending",)))

    async def _red(self, failed: list[CheckRun]) -> Reduction:
        result = "ci-" + digest_of(" ".join([self.pull.head, *(each.id for each in failed)]))[:12]
        names = ", ".join(code(each.name) for each in failed[:MAX_FAILURES_READ])
        if result in self.progress.handled:
            return await self._wait(
                f"CI fails: {names}", "ci-pending", "a rerun of CI, or an approver's `/forge skip-gate NAME`"
            )
        if self.progress.ci_repairs < MAX_CI_REPAIRS:
            logs = {each.name: await self._log(each) for each in failed[:MAX_FAILURES_READ]}
            return await self._hand_on("ci_failed", handles=(result,), logs=logs)
        if self._first_time("spent-ci"):
            await self._say(
                f"{names} still fails after {MAX_CI_REPAIRS} repairs, so Forge stops there. "
                "Push a fix, or say `/forge retry` or `/forge skip-gate NAME`."
            )
        return await self._wait(f"CI still fails: {names}", "blocked", "an approver")

    async def _log(self, check: CheckRun) -> str:
        try:
            log = (
                await self.project.host.log(self.pull_context.assignment.repository.known_as, check.job)
                if check.job
                else ""
            )
        except ProviderRefusal as refusal:
            log = f"Its log cannot be read: {refusal}"
        return self.ports.redact("\n".join(filter(None, [clip(check.summary, 4000), log])) or "It gave no log.")

    def _first_time(self, what: str) -> bool:
        first = what not in self.progress.handled
        self.progress = self.progress.but(handled=(*self.progress.handled, *[what] * first))
        return first

    async def _say(self, text: str) -> None:
        self.said.append(await pending_comment(text, self.ports))

    async def _hand_on(self, outcome: str, **follow_up: object) -> Reduction:
        written = FollowUp.model_validate({"head": self.pull.head, **follow_up}).canonical()
        self.progress = self.progress.but(follow_up=await self.ports.blobs.put(written.encode()))
        return self._result(outcome=outcome)

    async def _wait(
        self, state: str, label: str, waits_for: str = "a person to review and merge", wake_after_ms: int | None = None
    ) -> Reduction:
        question = f"{state} on {self.pull.url}"
        digest = await self.ports.keep_text(f"{question}, at {self.pull.head}.\n")
        gate = Gate(
            question=question,
            artifact=ARTIFACT,
            digest=digest,
            outcomes={},
            watches=True,
            wake_after_ms=wake_after_ms,
            label=label,
            waits_for=waits_for,
        )
        return self._result(gate=gate)

    def _result(self, outcome: str = "", gate: Gate | None = None) -> Reduction:
        comments = [
            Comment(
                operation="reply" if each.thread else "comment",
                subject=f"pull-comment-{number}",
                place=self.pull_context.place,
                **dict(each),
            )
            for number, each in enumerate(self.said, start=1)
        ]
        writes = Facts(pull=self.progress, artifacts={ARTIFACT: gate.digest} if gate else {})
        return Reduction(outcome=outcome, gate=gate, writes=writes, effects=tuple(comments))


STATION = Station(NoOptions, PullContext, Reduction, project, operate, reduce)
