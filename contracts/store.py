"""The store's ports. Every method is one transaction, and raises StoreUnavailable when it cannot commit."""

from collections.abc import Sequence
from datetime import datetime
from typing import Protocol

from contracts.conversation import Message, Usage
from contracts.effects import Effect, EffectRecord, EffectStatus
from contracts.events import Event
from contracts.run import RunStatus
from contracts.values import Value


class RunRecord(Value):
    run_id: str
    workflow_id: str
    title: str
    definition: str
    repository: str
    status: RunStatus
    created_at: datetime


class Attempt(Value):
    """One execution of a station. Its id is its fence token."""

    id: int
    step: str
    node: str
    status: str
    started_at: datetime
    active_at: datetime
    usage: Usage


def working_ms(attempts: Sequence[Attempt]) -> int:
    """The time during which some step was at work. Pauses and crashes do not count, nor overlaps twice."""
    total, until = 0.0, 0.0
    for attempt in sorted(attempts, key=lambda attempt: attempt.started_at):
        start, end = max(until, attempt.started_at.timestamp()), attempt.active_at.timestamp()
        total, until = total + max(0.0, end - start), max(until, end)
    return round(total * 1000)


class JournalEntry(Value):
    id: int
    step: str
    conversation: str
    at: datetime
    message: Message


class Runs(Protocol):
    async def append(self, run_id: str, events: Sequence[Event], status: RunStatus) -> None:
        """Event 1 creates the run. Events already there are skipped, and must be the same."""

    async def events(self, run_id: str, after: int = 0) -> list[Event]: ...

    async def starting_with(self, prefix: str = "") -> list[RunRecord]:
        """Newest first."""

    async def of_workflow(self, workflow_id: str) -> list[RunRecord]:
        """Newest first."""


class Blobs(Protocol):
    async def put(self, content: bytes) -> str: ...

    async def get(self, digest: str) -> bytes: ...


class Journals(Protocol):
    async def begin(self, run_id: str, step: str, node: str) -> int:
        """Start an attempt and fence off the step's earlier ones."""

    async def end(self, attempt: int, status: str) -> None: ...

    async def append(self, attempt: int, conversation: str, message: Message) -> None:
        """Raises Superseded unless the attempt still holds the fence."""

    async def conversation(self, run_id: str, conversation: str) -> list[Message]: ...

    async def entries(self, run_id: str, after: int = 0) -> list[JournalEntry]:
        """One page, oldest first; empty at the end."""

    async def attempts(self, run_id: str) -> list[Attempt]: ...

    async def latest_snapshot(self, run_id: str, steps: Sequence[str]) -> str | None: ...


class Effects(Protocol):
    async def intend(self, effect: Effect) -> EffectRecord:
        """Commit the intent, or return what is already known under its key."""

    async def mark(self, key: str, status: EffectStatus, evidence: str | None = None) -> None:
        """An applied effect stays applied."""

    async def of_run(self, run_id: str) -> list[EffectRecord]: ...


class Store(Protocol):
    @property
    def runs(self) -> Runs: ...

    @property
    def blobs(self) -> Blobs: ...

    @property
    def journals(self) -> Journals: ...

    @property
    def effects(self) -> Effects: ...


class Journal(Protocol):
    """The journals of one visit to a step, written under one attempt's fence.

    A conversation whose name begins with a slash belongs to the whole run instead.
    """

    async def read(self, conversation: str) -> list[Message]: ...

    async def append(self, conversation: str, message: Message) -> Message:
        """Returns the message as it was stored, with secrets removed."""
