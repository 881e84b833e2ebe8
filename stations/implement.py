"""The `implement` station: one conversation that changes the repository."""

from functools import partial

from contracts.agent import Ending, Report, ReportType, Task
from contracts.events import Reduction
from contracts.facts import Change, Facts
from contracts.station import NoOptions, Ports, Scene, Station
from contracts.text import clip
from stations.assignment import Assignment
from stations.checking import failing_checks
from stations.opening import baseline, opening

MAX_SUMMARY_CHARS = 3000


def project(scene: Scene, options: NoOptions) -> Assignment:
    return Assignment.of(scene)


async def operate(assignment: Assignment, ports: Ports) -> Change:
    checks = partial(failing_checks, assignment, ports)

    async def variables() -> dict[str, object]:
        if ports.agent.role(assignment.role).until != "checks_pass":
            return {"evidence": None}
        if assignment.snapshot:
            return {"evidence": await checks(assignment.snapshot)}
        return {"evidence": await ports.read_text((await baseline(assignment, ports)).evidence)}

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
        failing_checks=checks,
    )
    return change_of(await ports.agent.perform(task))


def change_of(ending: Ending[ReportType]) -> Change:
    summary = clip(ending.report.summary or "", MAX_SUMMARY_CHARS)
    return Change(
        snapshot=ending.snapshot, summary=summary, held_back=ending.held_back, refused_hosts=ending.refused_hosts
    )


def reduce(assignment: Assignment, change: Change) -> Reduction:
    return Reduction(outcome="changed" if change.snapshot else "no_change", writes=Facts(change=change))


STATION = Station(NoOptions, Assignment, Change, project, operate, reduce)
