"""The `implement` station: one conversation that changes the repository. It sees every artifact so far."""

from collections.abc import Mapping

from contracts.events import Reduction
from contracts.facts import Change, Facts
from contracts.ports.agent import Report
from contracts.station import NoOptions, Ports, Station, StepContext
from contracts.values import Digest, Value
from stations.support.assignment import Assignment
from stations.support.checks.verification import baseline, failing_checks
from stations.support.conversations import converse
from stations.support.prompt.first_prompt import FirstPrompt


class Request(Value):
    assignment: Assignment
    inputs: Mapping[str, Digest]


Outcome = Change


def project(context: StepContext, options: NoOptions) -> Request:
    return Request(assignment=Assignment.of(context), inputs=context.facts.artifacts)


async def operate(request: Request, ports: Ports) -> Outcome:
    assignment = request.assignment

    async def variables() -> dict[str, object]:
        return {"evidence": await _evidence(assignment, ports)}

    prompt = FirstPrompt("implement", variables, request.inputs)
    result = await converse(
        assignment, ports, "implement", prompt, Report, edits=True, expects_change=True, may_run_checks=True
    )
    return assignment.after(result)


def reduce(request: Request, outcome: Outcome) -> Reduction:
    return Reduction(outcome="changed" if outcome.snapshot else "no_change", writes=Facts(change=outcome))


async def _evidence(assignment: Assignment, ports: Ports) -> str | None:
    """A role that works until the checks pass gets their output in its first prompt."""
    if ports.agent.role(assignment.role).until != "checks_pass":
        return None
    if assignment.snapshot:
        return await failing_checks(assignment, ports, assignment.snapshot)
    return await ports.read_text((await baseline(assignment, ports)).evidence)


STATION = Station(NoOptions, Request, Outcome, project, operate, reduce)
