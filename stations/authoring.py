"""The `write_artifact` and `triage` stations: a role reads the code, and writes for a person to read."""

from collections.abc import Mapping
from typing import Self

from pydantic import Field, model_validator

from contracts.agent import Report
from contracts.events import Reduction
from contracts.facts import Facts
from contracts.gates import Gate
from contracts.station import Ports, Scene, Station
from contracts.values import Digest, Name, Value
from stations.assignment import Assignment
from stations.general import AgentReport, Finding
from stations.opening import consult
from stations.prompting import render

MAX_READINGS = 3


class Options(Value):
    kind: Name
    task: str = ""
    offer_options: bool = False
    second_reading: Name | None = None  # a role that checks the document against the code


class TriageOptions(Value):
    task: str = ""


class Triage(Assignment):
    task: str = ""


class Document(Report):
    artifact: str | None = Field(default=None, description="The whole document, in Markdown.")
    options: list[str] | None = Field(
        default=None, description="Only if asked: one to four alternatives to choose from."
    )

    @model_validator(mode="after")
    def _is_written(self) -> Self:
        if self.status in ("completed", "findings") and not (self.artifact or self.summary):
            raise ValueError("put the document in artifact")
        return self


class Questions(Report):
    questions: list[str] | None = Field(
        default=None, description="What you must know first. None if the goal is clear."
    )


class Request(Value):
    assignment: Assignment
    options: Options
    inputs: Mapping[str, Digest]


class Written(Value):
    artifact: Digest | None
    options: int = 0


def project(scene: Scene, options: Options) -> Request:
    return Request(assignment=Assignment.of(scene), options=options, inputs=scene.facts.artifacts)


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


def project_triage(scene: Scene, options: TriageOptions) -> Triage:
    return Triage(**dict(Assignment.of(scene)), task=options.task)


async def triage(assignment: Triage, ports: Ports) -> Written:
    questions = (await consult(assignment, ports, "triage", Questions, {}, task=assignment.task)).questions
    return Written(artifact=await ports.keep_text("".join(f"- {each}\n" for each in questions)) if questions else None)


def reduce_triage(assignment: Assignment, written: Written) -> Reduction:
    if written.artifact is None:
        return Reduction(outcome="ready")
    gate = Gate(
        question="Answer the questions",
        artifact="questions",
        digest=written.artifact,
        outcomes={"revise": "answered"},
        takes_replies=True,
        label="triage-pending",
        waits_for="the reporter, or an approver",
    )
    return Reduction(gate=gate, writes=Facts(artifacts={"questions": written.artifact}))


WRITE_ARTIFACT = Station(Options, Request, Written, project, write, reduce_written)
TRIAGE = Station(TriageOptions, Triage, Written, project_triage, triage, reduce_triage)
