"""What Forge has seen on a provider, the ledger's verdict on it, and the messages that the outbox then delivers."""

from datetime import UTC, datetime
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from contracts.commands import BY_NAME, Command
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
    command: Annotated[Command, BY_NAME]
    place: Place | None = None  # where a refusal is answered
    patient: bool = False  # it waits for its gate to open again


class ApplyEffect(Value):
    kind: Literal["write"] = "write"
    effect: Effect


OutboxMessage = Annotated[StartRun | SendCommand | ApplyEffect, Field(discriminator="kind")]


class LedgerEntry(Value):
    """A row of the ledger, with the outbox messages that were committed together with it."""

    version: Literal[1] = 1
    observation: Observation
    verdict: Verdict
    note: str = ""
    source: str
    project: str
    run_id: str | None
    at: datetime
    messages: tuple[OutboxMessage, ...] = Field(default=(), alias="errands")


class OutboxItem(Value):
    id: int
    project: str
    lane: str  # messages of one lane go out in order
    message: OutboxMessage = Field(alias="errand")


class InboxItem(Value):
    """One webhook delivery, or one change that a poll found."""

    id: int = 0
    at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    connection: str
    source: str
    hint: Hint | None  # None: an event that Forge does not handle


class WatchedPull(Value):
    """A pull request of Forge's, kept so that a webhook about a commit can be traced to it."""

    connection: str
    key: str
    head: str
    unsettled_until: datetime | None  # until then the poller reads its checks, which change no timestamp
