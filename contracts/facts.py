"""What a run has established so far. A step may write only the fields that the catalog assigns to it."""

from collections.abc import Mapping
from datetime import datetime
from typing import Self

from pydantic import Field, model_validator

from common.text import clip
from contracts.checks import CheckResult
from contracts.values import Digest, Name, Value, require

MAX_LISTED = 20
MAX_SUMMARY_CHARS = 4000


class Change(Value):
    snapshot: Digest | None  # None: the tree is the base commit's
    summary: str
    held_back: tuple[str, ...] = ()
    refused_hosts: tuple[str, ...] = ()

    def followed_by(self, later: "Change") -> "Change":
        """The summary tells of every step that changed the tree, and of none that did not."""
        told = [
            self.summary if self.snapshot else "",
            "" if self.snapshot and later.snapshot == self.snapshot else later.summary,
        ]
        return Change(
            snapshot=later.snapshot,
            summary=clip("\n\n".join(filter(None, told)) or self.summary, MAX_SUMMARY_CHARS),
            held_back=tuple(dict.fromkeys((*self.held_back, *later.held_back)))[:MAX_LISTED],
            refused_hosts=tuple(dict.fromkeys((*self.refused_hosts, *later.refused_hosts)))[:MAX_LISTED],
        )


class Verification(Value):
    snapshot: Digest | None
    results: tuple[CheckResult, ...]
    concerns: tuple[str, ...] = ()
    repairs: int = 0
    refused_hosts: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _invariants(self) -> Self:
        require(
            all(each.acceptable for each in self.results), "a verification holds no failed check that was not waived"
        )
        require(self.repairs >= 0, "counts are never negative")
        return self


class DeliveredBranch(Value):
    branch: str
    commit: str


class MergeBase(Value):
    """Where the snapshot stands once work goes on from an open pull request."""

    base: str  # the commit that the snapshot differs from
    head: str  # the branch's; if it is not the base, the next commit merges the two
    fork: str  # the commit that the whole change is measured from
    purpose: str | None = None  # the next commit's title


class PendingComment(Value):
    """What will be said on the pull request once the work that it speaks of has been pushed."""

    text: Digest
    thread: str | None = None


class PullProgress(Value):
    """What Forge has already seen and done on its pull request."""

    head: str
    head_since: datetime
    merged: bool = False
    handled: tuple[str, ...] = ()  # remarks, commands and CI results, each acted on once
    ci_repairs: int = Field(default=0, ge=0)
    bot_rounds: int = Field(default=0, ge=0)
    brief: Digest | None = None  # what the next step is to act on
    owing: tuple[PendingComment, ...] = ()
    story: Digest  # what the pull request says that it does, and why


class Facts(Value):
    footing: MergeBase | None = None
    pull: PullProgress | None = None
    change: Change | None = None
    verification: Verification | None = None
    delivery: DeliveredBranch | None = None
    artifacts: Mapping[Name, Digest] = {}
    options: Mapping[Name, int] = {}  # how many alternatives an artifact offers

    @property
    def snapshot(self) -> str | None:
        return self.change.snapshot if self.change else None

    @property
    def current_verification(self) -> Verification | None:
        """The verification, unless the tree has changed since."""
        fresh = self.verification and self.verification.snapshot == self.snapshot
        return self.verification if fresh else None

    @property
    def verified(self) -> bool:
        """With no checks, nothing was verified."""
        return bool(self.current_verification and self.current_verification.results)

    def fields(self) -> frozenset[str]:
        """The names of what is set. Each artifact is a field of its own."""
        plain = {name for name, value in self if name not in ("artifacts", "options") and value is not None}
        return frozenset(plain | {artifact_field(name) for name in (*self.artifacts, *self.options)})

    def merged(self, writes: "Facts") -> "Facts":
        written = {name: value for name, value in writes if value is not None}
        options = {name: count for name, count in self.options.items() if name not in writes.artifacts}
        return self.but(
            **written | {"artifacts": {**self.artifacts, **writes.artifacts}, "options": {**options, **writes.options}}
        )


def artifact_field(name: str) -> str:
    return f"artifacts.{name}"
