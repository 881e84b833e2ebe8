"""The result of a repair session that ended clean, and the facts that a reducer records from it."""

from contracts.facts import Change, Facts, Verification
from contracts.values import Value, require
from stations.support.assignment import Assignment, combine


class RepairResult(Value):
    verification: Verification
    held_back: tuple[str, ...]
    summary: str  # of the attempt that succeeded


def verified_facts(assignment: Assignment, result: RepairResult) -> Facts:
    _require_every_check(assignment, result.verification)
    repair = Change(snapshot=result.verification.snapshot, summary=result.summary, held_back=result.held_back)
    change = combine(assignment.change, repair)
    return Facts(change=change if change != assignment.change else None, verification=result.verification)


def _require_every_check(assignment: Assignment, verification: Verification) -> None:
    checks = assignment.recipe.checks
    ran = {result.name for result in verification.results}
    require(bool(ran) == bool(checks), "a run with checks is verified by at least one")
    require(all(check.paths or check.name in ran for check in checks), "every check without paths has a result")
    for result in verification.results:
        require(result.waiver in (None, *assignment.waivers), "only a person gives a waiver")
