"""Decides whether an observation is new, a duplicate, stale or in conflict with what was seen before."""

from typing import NamedTuple

from contracts.tickets.observations import LastSeen, Observation, Verdict


class Judgement(NamedTuple):
    verdict: Verdict
    once: str  # the unique key in the ledger, so that concurrent readers record the same verdict only once


def judge(observation: Observation, last: LastSeen | None) -> Judgement:
    identity = observation.identity
    if last is None:
        return Judgement("accepted", identity)
    if last.digest == observation.digest:
        return Judgement("duplicate", identity)
    if observation.revision is None or last.revision is None:
        return Judgement("conflict", f"{identity} as {observation.digest}")
    if observation.revision < last.revision:
        return Judgement("stale", f"{identity} as {observation.digest} before {last.id}")
    return Judgement("accepted", f"{identity} after {last.id}")
