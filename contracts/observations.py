"""What Forge has seen on a provider, the ledger's verdict on it, and what the outbox then owes."""

from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime
from typing import Annotated, Literal, NamedTuple, Protocol

from pydantic import Field

from contracts.effects import Effect
from contracts.providers import Hint, Place
from contracts.run import Command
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


class Seen(NamedTuple):
    """The last observation of an identity that the ledger took as true."""

    id: int
    digest: str
    revision: datetime | None


class Judgement(NamedTuple):
    verdict: Verdict
    once: str  # the ledger's unique key: of all who judge alike at once, one is recorded


def judge(observation: Observation, last: Seen | None) -> Judgement:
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


class Begin(Value):
    kind: Literal["begin"] = "begin"
    run_id: str
    ticket: str
    cause: str


class Tell(Value):
    kind: Literal["tell"] = "tell"
    run_id: str
    command: Command
    place: Place | None = None  # where a refusal is answered
    patient: bool = False  # it waits for its gate to open again


class Write(Value):
    kind: Literal["write"] = "write"
    effect: Effect


Errand = Annotated[Begin | Tell | Write, Field(discriminator="kind")]


class Entry(Value):
    """A row of the ledger, with the errands that were committed together with it."""

    version: Literal[1] = 1
    observation: Observation
    verdict: Verdict
    note: str = ""
    source: str
    project: str
    run_id: str | None
    at: datetime
    errands: tuple[Errand, ...] = ()


class Owed(Value):
    id: int
    project: str
    lane: str  # errands of one lane go out in order
    errand: Errand


class Delivery(Value):
    """A webhook or a poll's finding."""

    id: int = 0
    at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    connection: str
    source: str
    hint: Hint | None  # None: an event that Forge does not handle


class Watched(Value):
    """A pull request of Forge's, so that news of a commit finds it."""

    connection: str
    key: str
    head: str
    unsettled_until: datetime | None  # until then the poller reads its checks, which change no timestamp


class Ledger(Protocol):
    async def last_seen(self, identities: Collection[str]) -> Mapping[str, Seen]: ...

    async def record(self, once: str, entry: Entry, lane: str, *, believed: bool) -> bool:
        """False if `once` is taken, and then nothing is written."""

    async def of_run(self, run_id: str) -> list[Entry]: ...

    async def owed(self) -> list[Owed]:
        """Oldest first."""

    async def settle(self, errand: int) -> None: ...


class Inbox(Protocol):
    async def receive(self, received: Sequence[Delivery], cursor: tuple[str, datetime] | None = None) -> None:
        """A poll's cursor moves in the same transaction as its findings are stored."""

    async def cursor(self, name: str) -> datetime | None: ...

    async def claim(self, seconds: float, limit: int) -> list[Delivery]:
        """Those that wait, which nobody else is given for that long."""

    async def finish(self, done: Collection[int], outcome: str) -> None: ...

    async def watch(self, pull: Watched) -> None: ...

    async def watched(self, name: str, repository: str, head: str | None = None) -> list[str]:
        """The keys of those that are unsettled or at that head."""
