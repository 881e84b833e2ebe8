"""The `triage` station: asks for what the goal lacks, and waits for the answer."""

from pydantic import Field

from contracts.events import Reduction
from contracts.facts import Facts
from contracts.gates import Gate
from contracts.ports.agent import Report
from contracts.station import Ports, Station, StepContext
from contracts.values import Value
from stations.plan.write_artifact import Written
from stations.support.assignment import Assignment
from stations.support.prompt.first_prompt import consult


class TriageOptions(Value):
    task: str = ""


class Triage(Assignment):
    task: str = ""


class Questions(Report):
    questions: list[str] | None = Field(
        default=None, description="What you must know first. None if the goal is clear."
    )


def project_triage(context: StepContext, options: TriageOptions) -> Triage:
    return Triage(**dict(Assignment.of(context)), task=options.task)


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


STATION = Station(TriageOptions, Triage, Written, project_triage, triage, reduce_triage)
