"""The ports for the inbox, and for the ledger with its outbox."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Protocol

from contracts.tickets.observations import (
    InboxItem,
    LastSeen,
    LedgerEntry,
    OutboxItem,
    WatchedPull,
)


class Ledger(Protocol):
    async def last_seen(self, identities: Collection[str]) -> Mapping[str, LastSeen]: ...

    async def record(self, once: str, entry: LedgerEntry, lane: str, *, believed: bool) -> bool:
        """False if `once` is taken, and then nothing is written."""

    async def of_run(self, run_id: str) -> list[LedgerEntry]: ...

    async def owed(self) -> list[OutboxItem]:
        """Oldest first."""

    async def settle(self, errand: int) -> None: ...


class Inbox(Protocol):
    async def receive(self, received: Sequence[InboxItem], cursor: tuple[str, datetime] | None = None) -> None:
        """A poll's cursor moves in the same transaction as its findings are stored."""

    async def cursor(self, name: str) -> datetime | None: ...

    async def claim(self, seconds: float, limit: int) -> list[InboxItem]:
        """Those that wait, which nobody else is given for that long."""

    async def finish(self, done: Collection[int], outcome: str) -> None: ...

    async def watch(self, pull: WatchedPull) -> None: ...

    async def watched(self, name: str, repository: str, head: str | None = None) -> list[str]:
        """The keys of those that are unsettled or at that head."""
