"""The `verify` station: Forge runs the checks itself, and repairs within a bound when they fail."""

from contracts.events import Reduction
from contracts.station import NoOptions, Ports, Station, StepContext
from contracts.values import require
from stations.support.assignment import Assignment
from stations.support.checks.verification import verify_tree
from stations.support.repair.loop import RepairResult, repair_until_clean


def project(context: StepContext, options: NoOptions) -> Assignment:
    return Assignment.of(context)


async def operate(assignment: Assignment, ports: Ports) -> RepairResult:
    return await repair_until_clean(assignment, ports, lambda tree: verify_tree(assignment, tree, ports))


def reduce(assignment: Assignment, repaired: RepairResult) -> Reduction:
    require_every_check(assignment, repaired)
    return Reduction(outcome="passed", writes=repaired.facts(assignment.change))


def require_every_check(assignment: Assignment, repaired: RepairResult) -> None:
    ran, checks = {result.name for result in repaired.verification.results}, assignment.toolchain.checks
    require(bool(ran) == bool(checks), "a run with checks is verified by at least one")
    require(all(check.paths or check.name in ran for check in checks), "every check without paths has a result")
    for result in repaired.verification.results:
        require(result.waiver in (None, *assignment.waivers), "only a person gives a waiver")


STATION = Station(NoOptions, Assignment, RepairResult, project, operate, reduce)
