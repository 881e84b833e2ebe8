"""The `approval_gate` station: it opens a gate on an artifact, and answers what people ask about it."""

from collections.abc import Mapping

from pydantic import Field

from contracts.errors import NeedsPerson, StepFailure
from contracts.events import Reduction
from contracts.facts import Facts
from contracts.gates import Answer, Gate
from contracts.station import Ports, Scene, Station
from contracts.values import Digest, Name, Value
from stations.assignment import Assignment
from stations.authoring import Document
from stations.opening import consult

_TEN_YEARS_MS = 10 * 365 * 86_400_000


class Options(Value):
    artifact: Name
    remind_after_ms: int | None = Field(default=None, gt=0, le=_TEN_YEARS_MS)
    deadline_ms: int | None = Field(default=None, gt=0, le=_TEN_YEARS_MS)


class Request(Value):
    assignment: Assignment
    gate: Gate
    inputs: Mapping[str, Digest]
    question: str | None


class Outcome(Value):
    answer: Digest | None


def answer_name(artifact: str) -> str:
    return f"{artifact[:57]}-answer"


def project(scene: Scene, options: Options) -> Request:
    name = options.artifact
    count = scene.facts.options.get(name, 0)
    accept: Answer = "choose" if count else "approve"
    gate = Gate(
        question=f"Choose an option of '{name}'" if count else f"Approve '{name}'",
        digest=scene.facts.artifacts[name],
        outcomes={accept: "approved", "revise": "revise"},
        options=count,
        planning=True,
        takes_questions=True,
        **dict(options),
    )
    return Request(assignment=Assignment.of(scene), gate=gate, inputs=scene.facts.artifacts, question=scene.question)


async def operate(request: Request, ports: Ports) -> Outcome:
    if request.question is None:
        return Outcome(answer=None)
    try:
        report = await consult(request.assignment, ports, "answer", Document, request.inputs, question=request.question)
        answer = report.artifact or report.summary
    except (NeedsPerson, StepFailure) as trouble:  # a question must never take the gate away
        answer = f"There is no answer. {trouble}"
    return Outcome(answer=await ports.keep_text(f"> {request.question}\n\n{answer}\n"))


def reduce(request: Request, outcome: Outcome) -> Reduction:
    answers = {answer_name(request.gate.artifact): outcome.answer} if outcome.answer else {}
    return Reduction(gate=request.gate, writes=Facts(artifacts=answers))


STATION = Station(Options, Request, Outcome, project, operate, reduce)
