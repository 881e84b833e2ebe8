"""The `write_artifact` and `triage` stations: a role reads the code, and writes for a person to read."""

from collections.abc import Mapping

from contracts.events import Reduction
from contracts.facts import Facts
from contracts.station import Ports, Station, StepContext
from contracts.values import Digest, Name, Value
from stations.support.assignment import Assignment
from stations.support.prompt.first_prompt import consult
from stations.support.prompt.templates import render
from stations.support.reports import AgentReport, Document, Finding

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


class Written(Value):
    artifact: Digest | None
    options: int = 0


def project(context: StepContext, options: Options) -> Request:
    return Request(assignment=Assignment.of(context), options=options, inputs=context.facts.artifacts)


async def write(request: Request, ports: Ports) -> Written:
    options, follow_ups = request.options, dict[str, str]()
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
        offered = (report.options or [])[:4] if options.offer_options else []
        text = render("document", text=report.artifact or report.summary, options=offered)
        doubts = await _read_again(request, text, reading, ports)
        if not doubts:
            break
        follow_ups[f"reading-{reading}"] = render("doubts", doubts=doubts, settled=False)
    else:
        text += "\n\n" + render("doubts", doubts=doubts, settled=True)
    return Written(artifact=await ports.keep_text(text + "\n"), options=len(offered))


async def _read_again(request: Request, text: str, reading: int, ports: Ports) -> list[Finding]:
    if request.options.second_reading is None:
        return []
    reader = request.assignment.but(role=request.options.second_reading)
    verdict = await consult(
        reader,
        ports,
        "second_reading",
        AgentReport,
        {},
        conversation=f"reading-{reading}",
        kind=request.options.kind,
        text=text,
    )
    return verdict.findings or []


def reduce_written(request: Request, written: Written) -> Reduction:
    kind = request.options.kind
    writes = Facts.model_validate({"artifacts": {kind: written.artifact}, "options": {kind: written.options}})
    return Reduction(outcome="written", writes=writes)


STATION = Station(Options, Request, Written, project, write, reduce_written)
