"""What a run has established so far. A step may write only the fields that the catalog assigns to it."""

from collections.abc import Mapping
from datetime import datetime
from typing import Self

from pydantic import Field, model_validator

from contracts.checks import CheckResult
from contracts.values import Digest, Name, Value, require


class Change(Value):
    snapshot: Digest | None  # None: the tree is the base commit's
    summary: str
    held_back: tuple[str, ...] = ()
    refused_hosts: tuple[str, ...] = ()


class Verification(Value):
    snapshot: Digest | None
    results: tuple[CheckResult, ...]
    concerns: tuple[str, ...] = ()
    new_dependencies: tuple[str, ...] = ()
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
    """The commits that the snapshot is measured from, once work continues on an open pull request."""

    base: str  # the commit that the snapshot differs from
    head: str  # the branch's head; if it is not the base, the next commit merges the two
    fork: str  # the commit that the whole change is measured from
    purpose: str | None = None  # the next commit's title


class PendingComment(Value):
    """A comment that is posted on the pull request once the work that it describes has been pushed."""

    text: Digest
    thread: str | None = None


class PullProgress(Value):
    """What Forge has already seen and done on its pull request."""

    head: str
    head_since: datetime
    merged: bool = False
    handled: tuple[str, ...] = ()  # comments, commands and CI results, each acted on once
    ci_repairs: int = Field(default=0, ge=0)
    bot_rounds: int = Field(default=0, ge=0)
    follow_up: Digest | None = Field(default=None, alias="brief")  # what the next step is to act on
    pending_comments: tuple[PendingComment, ...] = Field(default=(), alias="owing")
    description: Digest = Field(alias="story")  # the start of the body: what the change does, and why


class Facts(Value):
    merge_base: MergeBase | None = Field(default=None, alias="footing")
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
        """The stored names of the fields that are set. Each artifact counts as a field of its own."""
        plain = {
            field.alias or name
            for name, field in Facts.model_fields.items()
            if name not in ("artifacts", "options") and getattr(self, name) is not None
        }
        return frozenset(plain | {artifact_field(name) for name in (*self.artifacts, *self.options)})

    def merged(self, writes: "Facts") -> "Facts":
        """These facts with a step's writes laid over them. An artifact that is written again loses its old options."""
        changes = {name: value for name, value in writes if value is not None}
        kept_options = {name: count for name, count in self.options.items() if name not in writes.artifacts}
        changes["artifacts"] = {**self.artifacts, **writes.artifacts}
        changes["options"] = {**kept_options, **writes.options}
        return self.but(**changes)


def artifact_field(name: str) -> str:
    return f"artifacts.{name}"
