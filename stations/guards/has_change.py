"""The `has_change` station: routes by whether anything has changed."""

from contracts.events import Reduction
from contracts.station import NoOptions, Ports, Station
from stations.support.inspection import Outcome, Request, changed_paths, project, route


async def operate(request: Request, ports: Ports) -> Outcome:
    return Outcome(found=bool(await changed_paths(request, ports, ["*"])))


def reduce(request: Request, outcome: Outcome) -> Reduction:
    return route(outcome)


STATION = Station(NoOptions, Request, Outcome, project, operate, reduce)
