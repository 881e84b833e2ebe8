"""The `write_artifact` station: a role reads the code, and writes a document for a person."""

from collections.abc import Mapping

from contracts.events import Reduction
from contracts.facts import Facts
from contracts.station import Ports, Station, StepContext
from contracts.values import Digest, Name, Value
from stations.support.assignment import Assignment
from stations.support.conversations import consult
from stations.support.prompt.templates import render
from stations.support.reports import AgentReport, Document, Finding

MAX_OPTIONS = 4
MAX_READINGS = 3


class Options(Value):
    kind: Name
    task: str = ""
    offer_options: bool = False
    second_reading: Name | None = None  # a role that checks the document against the code


class Request(Value):
    assignment: Assignment
    options: Options
    inputs: Mapping[str, Digest]


class Outcome(Value):
    artifact: Digest
    options: int = 0  # how many alternatives the document offers


def project(context: StepContext, options: Options) -> Request:
    return Request(assignment=Assignment.of(context), options=options, inputs=context.facts.artifacts)


async def operate(request: Request, ports: Ports) -> Outcome:
    options = request.options
    follow_ups: dict[str, str] = {}
    for reading in range(1, MAX_READINGS + 1):
        report = await consult(
            request.assignment,
            ports,
            "write_artifact",
            Document,
            request.inputs,
            follow_ups=follow_ups,
            options=options,
        )
        offered = (report.options or [])[:MAX_OPTIONS] if options.offer_options else []
        text = render("document", text=report.artifact or report.summary, options=offered)
        doubts = await _read_again(request, text, reading, ports)
        if not doubts:
            break
        follow_ups[f"reading-{reading}"] = render("doubts", doubts=doubts, settled=False)
    else:
        text += "\n\n" + render("doubts", doubts=doubts, settled=True)
    return Outcome(artifact=await ports.keep_text(text + "\n"), options=len(offered))


def reduce(request: Request, outcome: Outcome) -> Reduction:
    kind = request.options.kind
    writes = Facts(artifacts={kind: outcome.artifact}, options={kind: outcome.options})
    return Reduction(outcome="written", writes=writes)


async def _read_again(request: Request, text: str, reading: int, ports: Ports) -> list[Finding]:
    if request.options.second_reading is None:
        return []
    reader = request.assignment.but(role=request.options.second_reading)
    kind = request.options.kind
    inputs = {kind: await ports.keep_text(text)}
    verdict = await consult(
        reader, ports, "second_reading", AgentReport, inputs, conversation=f"reading-{reading}", kind=kind
    )
    return verdict.findings or []


STATION = Station(Options, Request, Outcome, project, operate, reduce)
