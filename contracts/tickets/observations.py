"""What Forge has seen on a provider, the ledger's verdict on it, and what the outbox then owes."""

from datetime import UTC, datetime
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from contracts.commands import Command
from contracts.effects import Effect
from contracts.tickets.providers import Hint, Place
from contracts.values import Value

Verdict = Literal["accepted", "ignored", "duplicate", "stale", "conflict"]


class Observation(Value):
    """An event, which never changes, or a state, which has a revision."""

    version: Literal[1] = 1
    identity: str
    digest: str
    revision: datetime | None = None
    place: Place
    summary: str  # never an outsider's words


class LastSeen(NamedTuple):
    """The last observation of an identity that the ledger took as true."""

    id: int
    digest: str
    revision: datetime | None


class StartRun(Value):
    kind: Literal["begin"] = "begin"
    run_id: str
    ticket: str
    cause: str


class SendCommand(Value):
    kind: Literal["tell"] = "tell"
    run_id: str
    command: Command
    place: Place | None = None  # where a refusal is answered
    patient: bool = False  # it waits for its gate to open again


class ApplyEffect(Value):
    kind: Literal["write"] = "write"
    effect: Effect


OutboxMessage = Annotated[StartRun | SendCommand | ApplyEffect, Field(discriminator="kind")]


class LedgerEntry(Value):
    """A row of the ledger, with the errands that were committed together with it."""

    version: Literal[1] = 1
    observation: Observation
    verdict: Verdict
    note: str = ""
    source: str
    project: str
    run_id: str | None
    at: datetime
    errands: tuple[OutboxMessage, ...] = ()


class OutboxItem(Value):
    id: int
    project: str
    lane: str  # errands of one lane go out in order
    errand: OutboxMessage


class InboxItem(Value):
    """A webhook or a poll's finding."""

    id: int = 0
    at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    connection: str
    source: str
    hint: Hint | None  # None: an event that Forge does not handle


class WatchedPull(Value):
    """A pull request of Forge's, so that news of a commit finds it."""

    connection: str
    key: str
    head: str
    unsettled_until: datetime | None  # until then the poller reads its checks, which change no timestamp
