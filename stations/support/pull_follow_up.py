"""The `repair_ci` and `address_review` stations. Each works on the branch as it is now, people's commits included."""

from collections.abc import Mapping

from pydantic import Field

from common.text import clip
from contracts.errors import NeedsPerson
from contracts.events import Reduction
from contracts.facts import Change, Facts, MergeBase, PullProgress
from contracts.ports.agent import ReportType, Task, TaskResult
from contracts.station import NoOptions, Ports, StepContext
from contracts.values import Digest, Value
from stations.pull_request.await_merge import FollowUp
from stations.support.assignment import Assignment
from stations.support.prompt.first_prompt import opening, read_inputs
from stations.support.pull_context import PullContext
from stations.support.repair.loop import MAX_DIFF_CHARS, diff_text


class Request(Value):
    pull_context: PullContext = Field(alias="proposal")
    inputs: Mapping[str, Digest]


class Response(Value):
    progress: PullProgress = Field(alias="following")
    merge_base: MergeBase | None = Field(default=None, alias="footing")
    change: Change | None = None


def project(context: StepContext, options: NoOptions) -> Request:
    agreed = {
        name: digest for name, digest in context.facts.artifacts.items() if name in ("assignment", "plan", "spec")
    }
    return Request(pull_context=PullContext.of(context), inputs=agreed)


async def at_the_head(pull_context: PullContext, ports: Ports) -> tuple[MergeBase, str]:
    """With no work of Forge's on top. Also gives the base branch's tip."""
    repository = pull_context.assignment.repository
    head, tip = [await ports.workspaces.head(repository, name) for name in (pull_context.branch, repository.base_name)]
    if not (head and tip):
        raise NeedsPerson(
            "closed",
            f"The branch {repository.base_name if head else pull_context.branch} is gone. "
            "Restore it and retry, or cancel the run.",
        )
    fork = await ports.workspaces.ancestor(repository.but(base=head), tip)
    return MergeBase(base=head, head=head, fork=fork or pull_context.merge_base.fork), tip


def standing_on(merge_base: MergeBase, pull_context: PullContext, snapshot: str | None = None) -> Assignment:
    assignment = pull_context.assignment
    return assignment.but(
        repository=assignment.repository.but(base=merge_base.base),
        change=Change(snapshot=snapshot, summary=""),
        fork=merge_base.fork,
    )


async def take_follow_up(request: Request, ports: Ports) -> tuple[PullProgress, FollowUp]:
    progress = request.pull_context.followed()
    if progress.follow_up is None:
        raise NeedsPerson("failed", "This step must come straight after `await_merge`. Cancel the run.")
    follow_up = FollowUp.model_validate_json(await ports.blobs.get(progress.follow_up))
    return progress.but(handled=(*progress.handled, *follow_up.handles), follow_up=None), follow_up


async def converse(
    request: Request, merge_base: MergeBase, ports: Ports, template: str, report: type[ReportType], **given: object
) -> tuple[Assignment, TaskResult[ReportType]]:
    assignment = standing_on(merge_base, request.pull_context)

    async def variables() -> dict[str, object]:
        diff = clip(await diff_text(assignment, None, ports), MAX_DIFF_CHARS)
        return {"inputs": await read_inputs(request.inputs, ports), "diff": diff, **given}

    task = Task(
        conversation=f"{template}-{merge_base.head[:12]}",  # its snapshots make sense on this commit alone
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
    writes = Facts(pull=response.progress, merge_base=response.merge_base, change=response.change)
    return Reduction(outcome="changed" if changed else "no_change", writes=writes)
