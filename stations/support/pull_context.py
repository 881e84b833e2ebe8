"""What the stations around a pull request share, and the body that carries its evidence."""

from collections.abc import Mapping

from pydantic import Field

from common.markdown import inert
from common.naming import fill
from common.text import clip, one_line
from contracts.checks import CheckResult
from contracts.commands import Command
from contracts.conversation import Usage
from contracts.effects import OpenPull, UpdatePull, pull_subject
from contracts.errors import NeedsPerson
from contracts.facts import MergeBase, PendingComment, PullProgress
from contracts.gates import Decision
from contracts.run import SourceTicket
from contracts.station import Ports, StepContext
from contracts.tickets.providers import Place, Pull, Receipt
from contracts.values import Digest, Value
from stations.support.assignment import Assignment
from stations.support.prompt.first_prompt import consult
from stations.support.prompt.templates import render
from stations.support.repair.loop import MAX_DIFF_CHARS, diff_text
from stations.support.reports import Document

MAX_EVIDENCE_CHARS = 6000

_TEMPLATES = [
    f"{folder}{name}.md"
    for folder in (".github/", ".gitea/", "", "docs/")
    for name in ("pull_request_template", "PULL_REQUEST_TEMPLATE")
]


class PullContext(Value):
    """A run's pull request in one repository, whether or not it is open yet."""

    assignment: Assignment
    run_id: str
    title: str
    branch: str
    ticket: SourceTicket | None
    merge_base: MergeBase = Field(alias="footing")
    opened: Receipt | None
    progress: PullProgress | None = Field(alias="following")
    commands: tuple[Command, ...] = Field(alias="requests")

    @classmethod
    def of(cls, context: StepContext) -> "PullContext":
        return cls(
            assignment=Assignment.of(context),
            **context.spec.model_dump(include={"run_id", "title", "branch", "ticket"}),
            merge_base=context.merge_base,
            opened=context.receipts.get(pull_subject(context.repository)),
            progress=context.facts.pull,
            commands=context.pull_commands,
        )

    @property
    def key(self) -> str:
        return (self.opened.key if self.opened else None) or ""

    @property
    def place(self) -> Place:
        return Place(connection=self.assignment.repository.connection or "", key=self.key)

    @property
    def ticket_key(self) -> str | None:
        return self.ticket.key if self.ticket else None

    @property
    def skipped(self) -> dict[str, str]:
        """Who waived which of CI's checks."""
        last = {each.check: each for each in self.commands if each.check}
        return {name: each.actor or "an operator" for name, each in last.items() if each.name == "skip-gate"}

    def followed(self) -> PullProgress:
        if self.progress is None:
            raise NeedsPerson("failed", "This step needs a pull request, and the run has none. Cancel the run.")
        return self.progress


class Evidence(Value):
    checks: tuple[CheckResult, ...]
    concerns: tuple[str, ...]
    approvals: tuple[Decision, ...]
    artifacts: Mapping[str, Digest]

    @classmethod
    def of(cls, context: StepContext) -> "Evidence":
        verification = context.facts.current_verification
        return cls(
            checks=verification.results if verification else (),
            concerns=verification.concerns if verification else (),
            approvals=tuple(each.but(text=None) for each in context.decisions if each.answer != "revise"),
            artifacts={name: digest for name, digest in context.facts.artifacts.items() if name in ("proof", "review")},
        )


async def describe(
    pull_context: PullContext, evidence: Evidence, commit: str, ports: Ports
) -> tuple[OpenPull | UpdatePull, str]:
    """The write that puts the evidence for this commit in the body, and the story that the body begins with."""
    repository = pull_context.assignment.repository
    description = pull_context.progress.description if pull_context.progress else await _story(pull_context, ports)
    body = render(
        "pull_request",
        description=await ports.read_text(description),
        pull_context=pull_context,
        evidence=evidence,
        commit=commit,
        texts={
            name: inert(clip(await ports.read_text(digest), MAX_EVIDENCE_CHARS))
            for name, digest in evidence.artifacts.items()
        },
        usage=Usage.summed(each.usage for each in await ports.attempts()),
    )
    text, subject = await ports.keep_text(body), pull_subject(repository)
    if pull_context.opened:
        return UpdatePull(
            operation="update_pull_request", subject=subject, place=pull_context.place, text=text
        ), description
    title = fill(
        ports.settings.git.pull_request_title,
        pull_context.run_id,
        inert(pull_context.title),
        ticket=pull_context.ticket_key,
    )
    intent = OpenPull(
        operation="open_pull_request",
        subject=subject,
        repository=repository,
        branch=pull_context.branch,
        title=one_line(title, 200),
        text=text,
        draft=ports.connected().settings.draft_pull_requests,
    )
    return intent, description


async def _story(pull_context: PullContext, ports: Ports) -> str:
    assignment = pull_context.assignment
    text, found = assignment.change.summary, await ports.workspaces.read(assignment.repository, _TEMPLATES)
    if found:
        diff = clip(await diff_text(assignment, assignment.snapshot, ports), MAX_DIFF_CHARS)
        template = clip(next(iter(found.values())), 10_000)
        filled = await consult(assignment, ports, "fill_template", Document, {}, form=template, summary=text, diff=diff)
        text = filled.artifact or text
    return await ports.keep_text(inert(clip(text, 20_000)))


async def pending_comment(text: str, ports: Ports, thread: str | None = None) -> PendingComment:
    return PendingComment(text=await ports.keep_text(text), thread=thread)


def closed(pull: Pull) -> NeedsPerson:
    return NeedsPerson("closed", f"{pull.url} was closed without merging. Reopen it, or cancel the run.")
