"""The `deliver_branch` station: plan one commit of the verified tree, and ask for its branch."""

from datetime import datetime

from contracts.checks import CheckResult
from contracts.effects import CommitPlan, CreateBranch
from contracts.events import Reduction
from contracts.facts import Change, Delivery, Facts
from contracts.naming import fill
from contracts.run import Repository
from contracts.station import NoOptions, Ports, Scene, Station
from contracts.text import one_line, printable
from contracts.values import Value, require


class Request(Value):
    run_id: str
    title: str
    branch: str
    author: str
    time: datetime
    repository: Repository
    change: Change | None
    checks: tuple[CheckResult, ...]


class Outcome(Value):
    intent: CreateBranch | None


def project(scene: Scene, options: NoOptions) -> Request:
    spec, verification = scene.spec, scene.facts.current_verification
    return Request(
        run_id=spec.run_id,
        title=spec.title,
        branch=spec.branch,
        author=spec.author,
        time=scene.started_at,
        repository=scene.repository,
        change=scene.facts.change,
        checks=verification.results if verification else (),
    )


async def operate(request: Request, ports: Ports) -> Outcome:
    change = request.change
    if change is None or change.snapshot is None:
        return Outcome(intent=None)
    body = fill(ports.settings.git.commit, request.run_id, request.title, printable(change.summary)).strip()
    trailers = [_trailer(result) for result in request.checks] or ["Forge-Check: none were run"]
    message = "\n".join([body, "", f"Forge-Run: {request.run_id}", *trailers, ""])
    plan = CommitPlan(
        repository=request.repository,
        snapshot=change.snapshot,
        message=await ports.keep_text(message),
        author=request.author,
        time=request.time,
    )
    commit = await ports.workspaces.commit(plan)
    return Outcome(intent=CreateBranch(operation="create_branch", branch=request.branch, commit=commit, plan=plan))


def _trailer(result: CheckResult) -> str:
    if waiver := result.waiver:
        return one_line(
            f"Forge-Waived: {result.name}, by {waiver.actor or 'an operator'}: {'; '.join(waiver.failures)}", 300
        )
    return one_line(f"Forge-Check: {result.name}{' (passed on a second run)' if result.flaky else ''}", 300)


def reduce(request: Request, outcome: Outcome) -> Reduction:
    intent = outcome.intent
    if intent is None:
        return Reduction(outcome="no_change")
    same_tree = request.change and intent.plan.snapshot == request.change.snapshot
    require(same_tree, "the tree that is delivered is the tree that was verified")
    delivery = Delivery(branch=intent.branch, commit=intent.commit)
    return Reduction(outcome="delivered", writes=Facts(delivery=delivery), effects=(intent,))


STATION = Station(NoOptions, Request, Outcome, project, operate, reduce)
