"""Builds the pause that asks a person for help when a repair session cannot go on."""

from common.text import clip, one_line
from contracts.errors import NeedsPerson, PauseKind
from contracts.station import Ports
from stations.support.assignment import Assignment
from stations.support.checks.verification import baseline
from stations.support.repair.session import RepairSession

MAX_LISTED = 10


async def pause_for_help(
    kind: PauseKind, reason: str, session: RepairSession, assignment: Assignment, ports: Ports
) -> NeedsPerson:
    """It lists what still fails, and keeps the diff and the evidence of the latest and the best candidate."""
    artifacts: dict[str, str] = {}
    for name, candidate in (("latest", session.latest), ("best", session.best)):
        diff = await ports.workspaces.diff(assignment.repository, candidate.snapshot)
        artifacts[f"{name}-diff"] = await ports.blobs.put(diff)
        artifacts[f"{name}-evidence"] = candidate.assessment.evidence
    latest = session.latest.assessment
    failing_before = (await baseline(assignment, ports)).failures
    new = [each for each in latest.failures if each not in failing_before]
    old = [each for each in latest.failures if each in failing_before]
    lines = [
        clip(reason, 800),
        *_listed("Failing since the change", new),
        *_listed("Failing before the change too", old),
    ]
    waivable = {}
    if len(new) <= MAX_LISTED:  # a person may waive new failures only after seeing all of them
        waivable = {result.name: latest.by_source[result.name] for result in latest.results if not result.acceptable}
    return NeedsPerson(kind, "\n".join(lines), artifacts=artifacts, waivable=waivable)


def _listed(heading: str, failures: list[str]) -> list[str]:
    if not failures:
        return []
    lines = [f"{heading}:", *(f"  {one_line(each, 140)}" for each in failures[:MAX_LISTED])]
    if len(failures) > MAX_LISTED:
        lines.append(f"  and {len(failures) - MAX_LISTED} more")
    return lines
