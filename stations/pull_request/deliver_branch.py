"""The `deliver_branch` station: plan one commit of the verified tree, and ask for its branch and pull request."""

from datetime import datetime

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
    proposal: PullContext
    evidence: Evidence
    author: str
    time: datetime


class Outcome(Value):
    push: Push | None = None
    pull: Intent | None = None
    story: Digest | None = None
    moved: bool = False


def project(context: StepContext, options: NoOptions) -> Request:
    return Request(
        proposal=PullContext.of(context),
        evidence=Evidence.of(context),
        author=context.spec.author,
        time=context.started_at,
    )


async def operate(request: Request, ports: Ports) -> Outcome:
    proposal, footing = request.proposal, request.proposal.footing
    repository, snapshot = proposal.assignment.repository, proposal.assignment.snapshot
    if snapshot is None:
        return Outcome()
    if proposal.opened:
        pull, head = (
            await ports.connected().host.pull(proposal.key),
            await ports.workspaces.head(repository, proposal.branch),
        )
        if pull.state == "merged":
            return Outcome()
        if pull.state == "closed" or head is None:
            raise closed(pull)
        if head != footing.head:
            return Outcome(moved=True)
    plan = CommitPlan(
        repository=repository,
        snapshot=snapshot,
        message=await ports.keep_text(_message(request, ports.settings.git.commit)),
        author=request.author,
        time=request.time,
        onto=None if footing.head == footing.base else footing.head,
    )
    commit = await ports.workspaces.commit(plan)
    push = Push(
        operation="push" if proposal.opened else "create_branch", branch=proposal.branch, commit=commit, plan=plan
    )
    if repository.connection is None:
        return Outcome(push=push)
    intent, story = await describe(proposal, request.evidence, commit, ports)
    return Outcome(push=push, pull=intent, story=story)


def _message(request: Request, template: str) -> str:
    proposal = request.proposal
    title, summary = proposal.footing.purpose or proposal.title, printable(proposal.assignment.change.summary)
    body = fill(
        template, proposal.run_id, without_closing(title), without_closing(summary), proposal.ticket_key
    ).strip()
    trailers = [_trailer(result) for result in request.evidence.checks] or ["Forge-Check: none were run"]
    return "\n".join([body, "", f"Forge-Run: {proposal.run_id}", *map(without_closing, trailers), ""])


def _trailer(result: CheckResult) -> str:
    if waiver := result.waiver:
        return one_line(
            f"Forge-Waived: {result.name}, by {waiver.actor or 'an operator'}: {'; '.join(waiver.failures)}", 300
        )
    return one_line(f"Forge-Check: {result.name}{' (passed on a second run)' if result.flaky else ''}", 300)


def reduce(request: Request, outcome: Outcome) -> Reduction:
    push, proposal = outcome.push, request.proposal
    if push is None:
        return Reduction(outcome="moved" if outcome.moved else "no_change")
    require(
        push.plan.snapshot == proposal.assignment.snapshot, "the tree that is delivered is the tree that was verified"
    )
    writes = Facts(delivery=DeliveredBranch(branch=push.branch, commit=push.commit))
    if outcome.story and not proposal.following:
        writes = writes.but(pull=PullProgress(head=push.commit, head_since=request.time, story=outcome.story))
    return Reduction(outcome="delivered", writes=writes, effects=(push, *filter(None, [outcome.pull])))


STATION = Station(NoOptions, Request, Outcome, project, operate, reduce)
