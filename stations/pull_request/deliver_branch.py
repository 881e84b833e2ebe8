"""The `deliver_branch` station: plan one commit of the verified tree, and ask for its branch and pull request."""

from datetime import datetime

from pydantic import Field

from common.markdown import without_closing
from common.naming import fill
from common.text import one_line, printable
from contracts.checks import CheckResult
from contracts.effects import CommitPlan, Intent, Push
from contracts.events import Reduction
from contracts.facts import DeliveredBranch, Facts, PullProgress
from contracts.station import NoOptions, Ports, Station, StepContext
from contracts.values import Digest, Value, require
from stations.support.pull_context import Evidence, PullContext, closed, describe


class Request(Value):
    pull_context: PullContext = Field(alias="proposal")
    evidence: Evidence
    author: str
    time: datetime


class Outcome(Value):
    push: Push | None = None
    pull: Intent | None = None
    description: Digest | None = Field(default=None, alias="story")
    moved: bool = False


def project(context: StepContext, options: NoOptions) -> Request:
    return Request(
        pull_context=PullContext.of(context),
        evidence=Evidence.of(context),
        author=context.spec.author,
        time=context.started_at,
    )


async def operate(request: Request, ports: Ports) -> Outcome:
    pull_context, merge_base = request.pull_context, request.pull_context.merge_base
    repository, snapshot = pull_context.assignment.repository, pull_context.assignment.snapshot
    if snapshot is None:
        return Outcome()
    if pull_context.opened:
        pull, head = (
            await ports.connected().host.pull(pull_context.key),
            await ports.workspaces.head(repository, pull_context.branch),
        )
        if pull.state == "merged":
            return Outcome()
        if pull.state == "closed" or head is None:
            raise closed(pull)
        if head != merge_base.head:
            return Outcome(moved=True)
    plan = CommitPlan(
        repository=repository,
        snapshot=snapshot,
        message=await ports.keep_text(_message(request, ports.settings.git.commit)),
        author=request.author,
        time=request.time,
        onto=None if merge_base.head == merge_base.base else merge_base.head,
    )
    commit = await ports.workspaces.commit(plan)
    push = Push(
        operation="push" if pull_context.opened else "create_branch",
        branch=pull_context.branch,
        commit=commit,
        plan=plan,
    )
    if repository.connection is None:
        return Outcome(push=push)
    intent, description = await describe(pull_context, request.evidence, commit, ports)
    return Outcome(push=push, pull=intent, description=description)


def _message(request: Request, template: str) -> str:
    pull_context = request.pull_context
    title, summary = (
        pull_context.merge_base.purpose or pull_context.title,
        printable(pull_context.assignment.change.summary),
    )
    body = fill(
        template, pull_context.run_id, without_closing(title), without_closing(summary), pull_context.ticket_key
    ).strip()
    trailers = [_trailer(result) for result in request.evidence.checks] or ["Forge-Check: none were run"]
    return "\n".join([body, "", f"Forge-Run: {pull_context.run_id}", *map(without_closing, trailers), ""])


def _trailer(result: CheckResult) -> str:
    if waiver := result.waiver:
        return one_line(
            f"Forge-Waived: {result.name}, by {waiver.actor or 'an operator'}: {'; '.join(waiver.failures)}", 300
        )
    return one_line(f"Forge-Check: {result.name}{' (passed on a second run)' if result.flaky else ''}", 300)


def reduce(request: Request, outcome: Outcome) -> Reduction:
    push, pull_context = outcome.push, request.pull_context
    if push is None:
        return Reduction(outcome="moved" if outcome.moved else "no_change")
    require(
        push.plan.snapshot == pull_context.assignment.snapshot,
        "the tree that is delivered is the tree that was verified",
    )
    writes = Facts(delivery=DeliveredBranch(branch=push.branch, commit=push.commit))
    if outcome.description and not pull_context.progress:
        writes = writes.but(
            pull=PullProgress(head=push.commit, head_since=request.time, description=outcome.description)
        )
    return Reduction(outcome="delivered", writes=writes, effects=(push, *filter(None, [outcome.pull])))


STATION = Station(NoOptions, Request, Outcome, project, operate, reduce)
