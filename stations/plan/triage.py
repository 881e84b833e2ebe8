"""The `triage` station: asks for what the goal lacks, and waits for the answer."""

from pydantic import Field

from contracts.events import Reduction
from contracts.facts import Facts
from contracts.gates import DecisionGate
from contracts.ports.agent import Report
from contracts.station import Ports, Station, StepContext
from contracts.values import Digest, Value
from stations.support.assignment import Assignment
from stations.support.conversations import consult

ARTIFACT = "questions"


class Options(Value):
    task: str = ""


class Request(Assignment):
    task: str = ""


class Outcome(Value):
    artifact: Digest | None  # None: the goal is clear
    options: int = 0  # always 0; stored outcomes have it


class Questions(Report):
    questions: list[str] | None = Field(
        default=None, description="What you must know first. None if the goal is clear."
    )


def project(context: StepContext, options: Options) -> Request:
    return Request(**dict(Assignment.of(context)), task=options.task)


async def operate(request: Request, ports: Ports) -> Outcome:
    report = await consult(request, ports, "triage", Questions, {}, task=request.task)
    if not report.questions:
        return Outcome(artifact=None)
    return Outcome(artifact=await ports.keep_text("".join(f"- {each}\n" for each in report.questions)))


def reduce(request: Request, outcome: Outcome) -> Reduction:
    if outcome.artifact is None:
        return Reduction(outcome="ready")
    gate = DecisionGate(
        question="Answer the questions",
        artifact=ARTIFACT,
        digest=outcome.artifact,
        outcomes={"revise": "answered"},
        takes_replies=True,
        label="triage-pending",
        waits_for="the reporter, or an approver",
    )
    return Reduction(gate=gate, writes=Facts(artifacts={ARTIFACT: outcome.artifact}))


STATION = Station(Options, Request, Outcome, project, operate, reduce)
