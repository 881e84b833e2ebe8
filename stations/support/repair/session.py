"""The repair session: a pure record of revisions that says what to try next.

1. Each attempt yields a revision, with the failures that Forge itself derived.
2. A revision better than the best so far is progress, and renews the strategy's tries.
3. Failures seen before, whether repeated or oscillating, end the strategy at once.
4. A strategy without tries gives way to the next. After the last, or the last turn, the session is exhausted.
5. An infrastructure error yields no revision, so it costs nothing.
"""

from typing import Literal, Self

from pydantic import model_validator

from contracts.values import Value, require
from stations.support.checks.assessment import Assessment

TRIES_PER_STRATEGY = 2

Strategy = Literal["targeted", "diagnose", "rethink"]
_NEXT: dict[Strategy, Strategy | None] = {"targeted": "diagnose", "diagnose": "rethink", "rethink": None}


class Candidate(Value):
    assessment: Assessment
    strategy: Strategy | None = None  # None: not an attempt, but what the session began or resumed with
    summary: str = ""
    held_back: tuple[str, ...] = ()

    @property
    def snapshot(self) -> str | None:
        return self.assessment.snapshot


class RepairSession(Value):
    version: Literal[1] = 1
    revisions: tuple[Candidate, ...]
    turns_left: int
    strategy: Strategy | None = "targeted"
    tries_left: int = TRIES_PER_STRATEGY
    terms: str = ""  # the checks and waivers that the latest revision was assessed under
    since: int = 0  # the revision after which this strategy began; each strategy has its own conversation

    @model_validator(mode="after")
    def _invariants(self) -> Self:
        require(0 <= self.since < len(self.revisions), "a strategy begins at a revision")
        require(self.turns_left >= 0 and self.tries_left >= 1, "counts are never negative")
        require(all(each.assessment.failures for each in self.revisions[:-1]), "a clean revision is the last")
        return self

    @property
    def latest(self) -> Candidate:
        return self.revisions[-1]

    @property
    def best(self) -> Candidate:
        return _best(self.revisions)

    @property
    def attempts(self) -> list[Candidate]:
        return [revision for revision in self.revisions if revision.strategy]

    @property
    def clean(self) -> bool:
        return not self.latest.assessment.failures

    @property
    def exhausted(self) -> bool:
        return not self.clean and (self.strategy is None or self.turns_left == 0)

    @property
    def starting_point(self) -> Candidate:
        """What the current strategy's conversation opens with."""
        before = self.revisions[: self.since + 1]
        return _best(before) if self.strategy == "rethink" else before[-1]

    def after(self, revision: Candidate) -> "RepairSession":
        require(not self.clean and not self.exhausted, "only an open session takes an attempt")
        assessment = revision.assessment
        seen = any(each.assessment.fingerprint == assessment.fingerprint for each in self.revisions)
        session = self.but(revisions=(*self.revisions, revision), turns_left=self.turns_left - 1)
        if assessment.badness < self.best.assessment.badness:
            return session.but(tries_left=TRIES_PER_STRATEGY)
        if not seen and self.tries_left > 1:
            return session.but(tries_left=self.tries_left - 1)
        strategy = _NEXT[self.strategy] if self.strategy else None
        return session.but(strategy=strategy, tries_left=TRIES_PER_STRATEGY, since=len(self.revisions))

    def renewed(self, reassessed: Candidate, turns: int) -> "RepairSession":
        """A person resumed: the whole budget again, from the latest work."""
        return RepairSession(
            revisions=(*self.revisions, reassessed), turns_left=turns, terms=self.terms, since=len(self.revisions)
        )


def _best(revisions: tuple[Candidate, ...]) -> Candidate:
    return min(revisions, key=lambda revision: revision.assessment.badness)
