"""The `agent` station: any role reads some artifacts and writes one. It may edit, or correct what it finds."""

from collections.abc import Mapping
from typing import Self

from pydantic import model_validator

from common.text import clip, one_line
from contracts.events import Reduction
from contracts.facts import Change, Facts
from contracts.ports.agent import Task, TaskResult
from contracts.station import Ports, Station, StepContext
from contracts.values import Digest, Name, Value
from stations.change.verify import require_every_check
from stations.support.assignment import Assignment
from stations.support.checks.assessment import Assessment, Severity
from stations.support.checks.concerns import find_concerns
from stations.support.checks.verification import verify_tree
from stations.support.prompt.first_prompt import opening, read_inputs
from stations.support.prompt.templates import render
from stations.support.repair.loop import MAX_DIFF_CHARS, RepairResult, diff_text, repair_until_clean
from stations.support.reports import AgentReport


class Options(Value):
    artifact: Name
    inputs: tuple[Name, ...] = ()
    all_inputs: bool = False
    task: str = ""
    edits: bool = False
    self_correct: bool = False
    repair_role: Name = "repairer"

    @model_validator(mode="after")
    def _judge_or_author(self) -> Self:
        if self.edits and self.self_correct:
            raise ValueError("a step cannot judge its own edits; use edits and self_correct in two steps")
        return self


class Request(Value):
    assignment: Assignment
    options: Options
    inputs: Mapping[str, Digest | None]


class Outcome(Value):
    artifact: Digest
    findings: int
    change: Change | None = None
    repaired: RepairResult | None = None


def project(context: StepContext, options: Options) -> Request:
    inputs = {
        name: context.facts.artifacts.get(name)
        for name in (*options.inputs, *(context.facts.artifacts if options.all_inputs else ()))
    }
    return Request(assignment=Assignment.of(context), options=options, inputs=inputs)


async def operate(request: Request, ports: Ports) -> Outcome:
    snapshot, repaired = request.assignment.snapshot, None
    if request.options.self_correct:
        repairer = request.assignment.but(role=request.options.repair_role)
        repaired = await repair_until_clean(repairer, ports, lambda tree: _assess(request, tree, ports))
        snapshot = repaired.verification.snapshot
    # After a repair session this only reads the journal: that tree has just been reviewed.
    ending = await _converse(request, snapshot, ports)
    return Outcome(
        artifact=await ports.keep_text(render("artifact", report=ending.report) + "\n"),
        findings=len(ending.report.findings or ()),
        change=request.assignment.after(ending) if request.options.edits else None,
        repaired=repaired,
    )


def reduce(request: Request, outcome: Outcome) -> Reduction:
    writes = Facts(change=outcome.change, artifacts={request.options.artifact: outcome.artifact})
    if outcome.repaired:
        require_every_check(request.assignment, outcome.repaired)
        writes = writes.merged(outcome.repaired.facts(request.assignment.change))
    return Reduction(outcome="findings" if outcome.findings else "completed", writes=writes)


async def _assess(request: Request, snapshot: str | None, ports: Ports) -> Assessment:
    """The checks come first: they are free, and a reviewer's word cannot outweigh them."""
    checked = await verify_tree(request.assignment, snapshot, ports)
    if checked.failures:
        return checked
    report = (await _converse(request, checked.snapshot, ports)).report
    titles: dict[str, set[str]] = {}
    for finding in report.findings or ():
        titles.setdefault(one_line(finding.path, 200), set()).add(one_line(finding.title.lower(), 200))
    evidence = await ports.keep_text(render("artifact", report=report))
    return checked.but(
        by_source={path: sorted(each) for path, each in titles.items()}, severity=Severity.FINDINGS, evidence=evidence
    )


async def _converse(request: Request, snapshot: str | None, ports: Ports) -> TaskResult[AgentReport]:
    assignment, options = request.assignment, request.options

    async def variables() -> dict[str, object]:
        diff = await diff_text(assignment, snapshot, ports)
        inputs = await read_inputs(request.inputs, ports)
        concerns = find_concerns(diff, assignment.toolchain.checks)
        return {"options": options, "inputs": inputs, "diff": clip(diff, MAX_DIFF_CHARS), "concerns": concerns}

    task = Task(
        conversation=f"{assignment.role}-{(snapshot or 'base')[:12]}",
        role=assignment.role,
        repository=assignment.repository,
        snapshot=snapshot,
        toolchain=assignment.toolchain,
        opening=opening(assignment, ports, "general", variables),
        report=AgentReport,
        edits=options.edits,
    )
    return await ports.agent.perform(task)


STATION = Station(Options, Request, Outcome, project, operate, reduce)
