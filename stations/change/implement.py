"""The `implement` station: one conversation that changes the repository. It sees every artifact so far."""

from collections.abc import Mapping
from functools import partial

from contracts.events import Reduction
from contracts.facts import Change, Facts
from contracts.ports.agent import Report, Task
from contracts.station import NoOptions, Ports, Station, StepContext
from contracts.values import Digest, Value
from stations.support.assignment import Assignment
from stations.support.checks.verification import baseline, failing_checks
from stations.support.prompt.first_prompt import opening, read_inputs


class Request(Value):
    assignment: Assignment
    inputs: Mapping[str, Digest]


def project(context: StepContext, options: NoOptions) -> Request:
    return Request(assignment=Assignment.of(context), inputs=context.facts.artifacts)


async def operate(request: Request, ports: Ports) -> Change:
    assignment = request.assignment

    async def variables() -> dict[str, object]:
        return {"inputs": await read_inputs(request.inputs, ports), "evidence": await _evidence(assignment, ports)}

    task = Task(
        conversation="implement",
        role=assignment.role,
        repository=assignment.repository,
        snapshot=assignment.snapshot,
        toolchain=assignment.toolchain,
        opening=opening(assignment, ports, "implement", variables),
        report=Report,
        edits=True,
        expects_change=True,
        failing_checks=partial(failing_checks, assignment, ports),
    )
    return assignment.after(await ports.agent.perform(task))


def reduce(request: Request, change: Change) -> Reduction:
    return Reduction(outcome="changed" if change.snapshot else "no_change", writes=Facts(change=change))


async def _evidence(assignment: Assignment, ports: Ports) -> str | None:
    """A role that is led by the checks opens with their output."""
    if ports.agent.role(assignment.role).until != "checks_pass":
        return None
    if assignment.snapshot:
        return await failing_checks(assignment, ports, assignment.snapshot)
    return await ports.read_text((await baseline(assignment, ports)).evidence)


STATION = Station(NoOptions, Request, Change, project, operate, reduce)
