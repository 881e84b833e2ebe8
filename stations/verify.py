"""The `verify` station: Forge runs the checks itself, and repairs within a bound when they fail."""

from contracts.events import Reduction
from contracts.facts import Change
from contracts.station import NoOptions, Ports, Scene, Station
from contracts.values import Value, require
from stations.assignment import Assignment
from stations.checking import run_checks
from stations.repair import Repaired, repair_until_clean


class Request(Value):
    assignment: Assignment
    change: Change | None


def project(scene: Scene, options: NoOptions) -> Request:
    return Request(assignment=Assignment.of(scene), change=scene.facts.change)


async def operate(request: Request, ports: Ports) -> Repaired:
    assignment = request.assignment
    return await repair_until_clean(assignment, ports, lambda tree: run_checks(assignment, tree, ports))


def reduce(request: Request, repaired: Repaired) -> Reduction:
    require_every_check(request.assignment, repaired)
    return Reduction(outcome="passed", writes=repaired.facts(request.change))


def require_every_check(assignment: Assignment, repaired: Repaired) -> None:
    ran = [result.name for result in repaired.results]
    require(ran == [check.name for check in assignment.toolchain.checks], "every pinned check has a result")


STATION = Station(NoOptions, Request, Repaired, project, operate, reduce)
