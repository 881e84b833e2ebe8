"""The ports for trackers and code hosts.

Text is Markdown in both directions. Every method may raise TransientError or ProviderRefusal, and a write may raise
UnknownOutcome. None of them retries.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Protocol

from contracts.tickets.providers import (
    Changed,
    CheckRun,
    HistoryItem,
    NewTicket,
    Pull,
    Receipt,
    Stage,
    Ticket,
)


class Connection(Protocol):
    max_size: int

    def size(self, text: str) -> int:
        """As the provider counts it against `max_size`."""

    async def me(self) -> str: ...

    async def may_write(self, scope: str, person: str) -> bool: ...

    async def groups(self, person: str) -> Collection[str]: ...

    async def probe(self, scope: str) -> str:
        """What Forge's account may do there. Raises ProviderRefusal if that is not enough."""

    async def changed(self, scope: str, seconds_ago: float | None) -> list[Changed]:
        """What changed in that time, which is extended by the provider's own lag. With no time: all that is open."""

    async def comments(self, key: str) -> list[HistoryItem]:
        """Oldest first."""

    async def comment(self, key: str, text: str, marker: str) -> Receipt: ...

    async def edit_comment(self, key: str, comment: str, text: str, marker: str) -> Receipt: ...

    async def remove_comment(self, key: str, comment: str) -> None:
        """One that is already gone is no error."""

    async def close(self) -> None: ...


class Tracker(Connection, Protocol):
    async def ticket(self, key: str) -> Ticket: ...

    async def history(self, key: str) -> list[HistoryItem]:
        """Comments and label changes, in the order they happened."""

    async def attachments(self, key: str, holders: Sequence[str], authors: Collection[str]) -> Mapping[str, bytes]:
        """The small files of these comments, or of the description for the key itself. On Jira, of these people."""

    async def define_labels(self, scope: str, names: Collection[str]) -> None: ...

    async def relabel(self, key: str, add: Collection[str], remove: Collection[str]) -> None: ...

    def is_at(self, ticket: Ticket, stage: Stage, status: str) -> bool: ...

    async def move(self, key: str, stage: Stage, status: str) -> None: ...

    async def link(self, key: str, url: str, title: str) -> Receipt:
        """Doing it twice leaves one link."""

    async def create_ticket(self, new: NewTicket) -> Receipt: ...

    async def find_ticket(self, new: NewTicket) -> Receipt | None: ...


class CodeHost(Connection, Protocol):
    def clone_url(self, repository: str) -> str: ...

    async def git_authorization(self) -> str: ...

    async def default_branch(self, repository: str) -> str: ...

    async def pull(self, key: str) -> Pull: ...

    async def pulls_from(self, repository: str, branch: str, base: str) -> list[Pull]: ...

    async def open_pull(
        self, repository: str, branch: str, base: str, title: str, text: str, marker: str, *, draft: bool
    ) -> Pull: ...

    async def update_pull(self, key: str, text: str, marker: str) -> None: ...

    async def reviews(self, key: str) -> list[HistoryItem]:
        """Verdicts and inline comments."""

    async def reply(self, key: str, thread: str, text: str, marker: str) -> Receipt: ...

    async def checks(self, repository: str, commit: str) -> list[CheckRun]: ...

    async def log(self, repository: str, job: str) -> str:
        """The end of the job's log."""
