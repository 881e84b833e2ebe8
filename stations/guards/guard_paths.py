"""The `guard_paths` station: waits for a person if the change touches a protected path."""

from common.text import one_line
from contracts.events import Reduction
from contracts.station import NoOptions, Ports, Station
from stations.support.inspection import Outcome, Request, changed_paths, gate_on_findings, project, report_findings

ARTIFACT = "protected-paths"
QUESTION = "Allow changes to protected paths"


async def operate(request: Request, ports: Ports) -> Outcome:
    protected = await changed_paths(request, ports, ports.settings.workspace.protected_paths)
    return await report_findings(QUESTION, [one_line(path, 300) for path in protected], request, ports)


def reduce(request: Request, outcome: Outcome) -> Reduction:
    return gate_on_findings(QUESTION, ARTIFACT, outcome)


STATION = Station(NoOptions, Request, Outcome, project, operate, reduce)
