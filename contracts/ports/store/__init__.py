"""The store's ports. Every method is one transaction, and raises StoreUnavailable when it cannot commit."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Protocol

from contracts.conversation import Message, Usage
from contracts.effects import Effect, EffectAttempt, EffectRecord, EffectStatus
from contracts.events import Event
from contracts.limits.holds import Hold, TurnRule
from contracts.ports.store.ledger import Inbox, Ledger
from contracts.ports.store.recipes import StoredRecipes
from contracts.ports.store.usage import StoredUsage
from contracts.run import RunStatus
from contracts.tickets.providers import Receipt
from contracts.values import Value

EVERYTHING = "*"


class RunRecord(Value):
    run_id: str
    workflow_id: str
    title: str
    definition: str
    repository: str
    status: RunStatus
    created_at: datetime
    project: str | None
    ticket: str | None
    held: str | None  # why its work cannot start just now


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
    total = 0.0
    counted_until = 0.0
    for attempt in sorted(attempts, key=lambda attempt: attempt.started_at):
        start = max(counted_until, attempt.started_at.timestamp())
        end = attempt.active_at.timestamp()
        total += max(0.0, end - start)
        counted_until = max(counted_until, end)
    return round(total * 1000)


def conversation_prefix(step: str, visit: int, attempt: int) -> str:
    """How the stored names of one attempt's conversations begin."""
    return f"{step}/{visit}.{attempt}/"


class JournalEntry(Value):
    id: int
    step: str
    conversation: str
    at: datetime
    message: Message


class Runs(Protocol):
    async def append(self, run_id: str, events: Sequence[Event], status: RunStatus) -> None:
        """Event 1 creates the run. Events already there are skipped, and must be the same."""

    async def append_with_journal(self, events: Sequence[Event], source: str, entries: Sequence[int]) -> None:
        """Creates a running run, with copies of these entries of the run `source`. The copies have no usage."""

    async def events(self, run_id: str, after: int = 0, limit: int | None = None) -> list[Event]: ...

    async def events_and_attempts(
        self, run_id: str, after: int, since: datetime | None
    ) -> tuple[list[Event], list[Attempt]]:
        """`events` and `Journals.attempts` in one transaction, because an agent reads both before each call."""

    async def starting_with(self, prefix: str = "") -> list[RunRecord]:
        """Newest first."""

    async def of_workflow(self, workflow_id: str) -> list[RunRecord]:
        """Newest first."""

    async def of_ticket(self, ticket: str, project: str | None = None) -> list[RunRecord]:
        """Newest first. At most one of a project's has not ended."""

    async def matching(
        self,
        statuses: Collection[RunStatus],
        project: str | None = None,
        *,
        words: str = "",
        within: Collection[str] | None = None,
        repositories: Collection[str] = (),
        since: datetime | None = None,
        offset: int = 0,
        limit: int | None = None,
    ) -> list[RunRecord]:
        """Newest first. A filter that is empty lets every run through. `since` is compared with a run's creation.

        Each of the `words` must occur, in any case, in its goal, branch, ticket, repositories or id.
        `within` names the only projects whose runs count.
        """

    async def record(self, run_id: str) -> RunRecord | None: ...


class Brake(Value):
    scope: str
    actor: str | None
    at: datetime


class Brakes(Protocol):
    """A brake's scope is a project's name, or EVERYTHING."""

    async def set(self, scope: str, actor: str | None) -> None: ...

    async def release(self, scope: str) -> None:
        """Releasing EVERYTHING releases the projects' brakes too."""

    async def all(self) -> list[Brake]:
        """Oldest first."""

    async def reason(self, project: str) -> str | None:
        """Why the project is stopped, if it is."""

    async def take_turn(self, run_id: str, rule: TurnRule) -> bool:
        """If the run gets no turn, it is in the queue. It keeps a turn until it waits, pauses, is held or ends."""

    async def unqueued(self, before: datetime) -> list[str]:
        """The running runs that have no turn, are not queued or held, and have had no event since `before`."""

    async def update_queue(self, arrivals: Collection[str], before: datetime, rule: TurnRule) -> None:
        """Adds those of `arrivals` that are still unqueued, and records where each waiting run now stands."""

    async def explain(self, run_id: str, held: str | None) -> None:
        """Records what else holds a run up. A held run gives up its turn, or leaves the queue."""

    async def hold(self, run_id: str) -> Hold | None: ...

    async def record_shown(self, run_id: str, reason: str | None) -> None:
        """The reason of the hold that the run's ticket shows. It is empty while that is in doubt."""

    async def wrongly_shown(self) -> list[str]:
        """The runs whose tickets do not show their hold, or show one that has ended."""

    async def cost_since(self, moment: datetime) -> Mapping[str | None, float]:
        """By project."""

    async def cost_of_ticket(self, run_id: str) -> float:
        """What all the runs of this run's ticket have cost. It is 0 for a run with no ticket."""


class Blobs(Protocol):
    async def put(self, content: bytes) -> str: ...

    async def get(self, digest: str) -> bytes: ...


class Journals(Protocol):
    async def begin(self, run_id: str, step: str, node: str) -> int:
        """Start an attempt and fence off the step's earlier ones."""

    async def claim(self, run_id: str, step: str, node: str, seconds: float) -> int | None:
        """As `begin`, for work that Temporal does not hand out. None if an attempt was at work within `seconds`."""

    async def end(self, attempt: int, status: str) -> None: ...

    async def append(self, attempt: int, conversation: str, message: Message, blobs: Sequence[bytes] = ()) -> None:
        """Raises Superseded unless the attempt still holds the fence."""

    async def conversation(self, run_id: str, conversation: str) -> list[Message]: ...

    async def entries(self, run_id: str, after: int = 0) -> list[JournalEntry]:
        """One page, oldest first; empty at the end."""

    async def latest_entries(self, run_id: str, count: int) -> list[JournalEntry]:
        """Oldest first."""

    async def attempts(self, run_id: str, since: datetime | None = None) -> list[Attempt]:
        """With `since`, only the work after that time. An attempt that began before it counts in part."""

    async def removed_at(self, run_id: str) -> datetime | None:
        """When the clean-up removed the run's transcript, if it has."""

    async def latest_with_snapshot(self, run_id: str, steps: Sequence[str]) -> JournalEntry | None: ...


class Effects(Protocol):
    async def intend(self, effect: Effect) -> EffectRecord:
        """Commit the intent, or return what is already known under its key."""

    async def lease(self, key: str, seconds: float) -> tuple[int, EffectRecord] | None:
        """Begin an attempt, and return its id with the record as it then was. None while another has the lease."""

    async def renew(self, key: str, lease: int, seconds: float) -> bool: ...

    async def sending(self, key: str, lease: int) -> None:
        """Raises Superseded unless the lease still holds."""

    async def conclude(
        self, key: str, lease: int, status: EffectStatus, evidence: str, receipt: Receipt | None, *, in_doubt: bool
    ) -> None:
        """Ends the attempt and keeps its evidence. Only the lease's holder changes the effect's status."""

    async def find(self, reference: str) -> list[EffectRecord]:
        """By key, or by the start of the id."""

    async def of_run(self, run_id: str) -> list[EffectRecord]: ...

    async def of_subject(self, subject: str) -> list[EffectRecord]:
        """Oldest first."""

    async def attempts(self, keys: Collection[str]) -> list[EffectAttempt]: ...


class Store(Protocol):
    @property
    def runs(self) -> Runs: ...

    @property
    def blobs(self) -> Blobs: ...

    @property
    def journals(self) -> Journals: ...

    @property
    def effects(self) -> Effects: ...

    @property
    def ledger(self) -> Ledger: ...

    @property
    def inbox(self) -> Inbox: ...

    @property
    def brakes(self) -> Brakes: ...

    @property
    def recipes(self) -> StoredRecipes: ...

    @property
    def usage(self) -> StoredUsage: ...


class Journal(Protocol):
    """The journals of one visit to a step, written under one attempt's fence.

    A conversation whose name begins with a slash belongs to the whole run instead.
    """

    async def read(self, conversation: str) -> list[Message]: ...

    def as_stored(self, message: Message) -> Message:
        """The message with its secrets removed."""

    async def append(self, conversation: str, message: Message) -> Message:
        """Returns the message as it was stored."""
