"""The `repair_ci` and `address_review` stations. Each works on the branch as it is now, people's commits included."""

from collections.abc import Mapping, Sequence
from typing import Literal, Self

from pydantic import BaseModel, Field, model_validator

from contracts.agent import Ending, Report, ReportType, Task
from contracts.errors import NeedsPerson
from contracts.events import Reduction
from contracts.facts import Change, Facts, Following, Footing, Owing
from contracts.markdown import code, inert
from contracts.station import NoOptions, Ports, Scene, Station
from contracts.text import clip
from contracts.values import Digest, Value
from stations.assignment import Assignment
from stations.following import Brief
from stations.opening import opening, read_inputs
from stations.pull_request import Proposal, owing
from stations.repair import MAX_DIFF_CHARS, diff_text
from stations.threads import Thread


class Request(Value):
    proposal: Proposal
    inputs: Mapping[str, Digest]


class Response(Value):
    following: Following
    footing: Footing | None = None
    change: Change | None = None


class Diagnosis(Report):
    caused_by_change: bool | None = Field(default=None, description="Whether this pull request caused the failure.")

    @model_validator(mode="after")
    def _decides(self) -> Self:
        if self.status in ("completed", "findings") and self.caused_by_change is None:
            raise ValueError("set caused_by_change to true or false")
        return self


class Answer(BaseModel):
    thread: int = Field(description="The thread's number.")
    action: Literal["changed", "objected", "answered", "none"]
    reply: str = Field(description="For the reviewer. Empty only with the action 'none'.")


class Answers(Report):
    answers: list[Answer] | None = Field(default=None, description="One for each thread.")


def project(scene: Scene, options: NoOptions) -> Request:
    agreed = {name: digest for name, digest in scene.facts.artifacts.items() if name in ("assignment", "plan", "spec")}
    return Request(proposal=Proposal.of(scene), inputs=agreed)


async def at_the_head(proposal: Proposal, ports: Ports) -> tuple[Footing, str]:
    """With no work of Forge's on top. Also gives the base branch's tip."""
    repository = proposal.assignment.repository
    head, tip = [await ports.workspaces.head(repository, name) for name in (proposal.branch, repository.base_name)]
    if not (head and tip):
        raise NeedsPerson(
            "closed",
            f"The branch {repository.base_name if head else proposal.branch} is gone. "
            "Restore it and retry, or cancel the run.",
        )
    fork = await ports.workspaces.ancestor(repository.but(base=head), tip)
    return Footing(base=head, head=head, fork=fork or proposal.footing.fork), tip


def standing_on(footing: Footing, proposal: Proposal, snapshot: str | None = None) -> Assignment:
    assignment = proposal.assignment
    return assignment.but(
        repository=assignment.repository.but(base=footing.base),
        change=Change(snapshot=snapshot, summary=""),
        fork=footing.fork,
    )


async def repair_ci(request: Request, ports: Ports) -> Response:
    following, brief = await _briefed(request, ports)
    footing, _ = await at_the_head(request.proposal, ports)
    if footing.head != brief.head:
        return Response(following=following)  # someone has pushed, so those results have lapsed
    assignment, ending = await _converse(request, footing, ports, "repair_ci", Diagnosis, logs=brief.logs)
    caused, names = bool(ending.report.caused_by_change), ", ".join(map(code, brief.logs))
    following = following.but(ci_repairs=following.ci_repairs + caused)
    if caused and ending.snapshot:
        return Response(following=following, footing=footing.but(purpose="Repair CI"), change=assignment.after(ending))
    verdict = "Forge found no repair" if caused else "the change does not seem to be the cause"
    text = (
        f"{names} failed, and {verdict}.\n\n{inert(ending.report.summary or '')}\n\n"
        "Rerun it, or say `/forge skip-gate NAME`."
    )
    return Response(following=following.but(owing=(await owing(text, ports),)))


async def address_review(request: Request, ports: Ports) -> Response:
    following, brief = await _briefed(request, ports)
    footing, _ = await at_the_head(request.proposal, ports)

    class Complete(Answers):
        @model_validator(mode="after")
        def _every_thread(self) -> Self:
            given = sorted(each.thread for each in self.answers or () if each.reply.strip() or each.action == "none")
            if self.status in ("completed", "findings") and given != list(range(1, len(brief.threads) + 1)):
                raise ValueError(
                    f"give exactly one answer, with its reply, for each thread from 1 to {len(brief.threads)}"
                )
            return self

    assignment, ending = await _converse(request, footing, ports, "address_review", Complete, threads=brief.threads)
    replies = await _replies(ending.report.answers or (), brief.threads, ports, changed=bool(ending.snapshot))
    following = following.but(bot_rounds=following.bot_rounds + brief.by_bots, owing=replies)
    if ending.snapshot is None:
        return Response(following=following)
    return Response(following=following, footing=footing.but(purpose="Address review"), change=assignment.after(ending))


async def _replies(answers: Sequence[Answer], threads: Sequence[Thread], ports: Ports, *, changed: bool) -> list[Owing]:
    """Inline threads get a reply each, and the rest share one comment."""
    openings = {
        "changed": "Changed. " if changed else "No file was changed, although the agent says: ",
        "objected": "Not changed. ",
    }
    inline, shared = [], []
    for answer in (each for each in answers if each.action != "none"):
        thread, text = threads[answer.thread - 1], openings.get(answer.action, "") + inert(answer.reply.strip())
        if thread.inline:
            inline.append(await owing(text, ports, thread.inline))
        else:
            shared.append(f"To {code(thread.author)}: {text}")
    return inline + ([await owing("\n\n".join(shared), ports)] if shared else [])


async def _briefed(request: Request, ports: Ports) -> tuple[Following, Brief]:
    following = request.proposal.followed()
    if following.brief is None:
        raise NeedsPerson("failed", "This step must come straight after `await_merge`. Cancel the run.")
    brief = Brief.model_validate_json(await ports.blobs.get(following.brief))
    return following.but(handled=(*following.handled, *brief.handles), brief=None), brief


async def _converse(
    request: Request, footing: Footing, ports: Ports, template: str, report: type[ReportType], **given: object
) -> tuple[Assignment, Ending[ReportType]]:
    assignment = standing_on(footing, request.proposal)

    async def variables() -> dict[str, object]:
        diff = clip(await diff_text(assignment, None, ports), MAX_DIFF_CHARS)
        return {"inputs": await read_inputs(request.inputs, ports), "diff": diff, **given}

    task = Task(
        conversation=f"{template}-{footing.head[:12]}",  # its snapshots make sense on this commit alone
        role=assignment.role,
        repository=assignment.repository,
        snapshot=None,
        toolchain=assignment.toolchain,
        opening=opening(assignment, ports, template, variables),
        report=report,
        edits=True,
    )
    return assignment, await ports.agent.perform(task)


def reduce(request: object, response: Response) -> Reduction:
    changed = response.change and response.change.snapshot
    writes = Facts(pull=response.following, footing=response.footing, change=response.change)
    return Reduction(outcome="changed" if changed else "no_change", writes=writes)


REPAIR_CI = Station(NoOptions, Request, Response, project, repair_ci, reduce)
ADDRESS_REVIEW = Station(NoOptions, Request, Response, project, address_review, reduce)
