"""Trackers and code hosts, in terms that belong to none of them.

A ticket or a pull request is named by a key: `acme/shop#12`, or `SHOP-12`. Its scope is the repository or the
Jira project. Text is Markdown in both directions. Every method may raise TransientError or ProviderRefusal, and a
write may raise UnknownOutcome; none of them retries.
"""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Literal, NamedTuple, Protocol

from contracts.values import Value

MANAGED = "forge:managed"
MAX_ATTACHMENT_BYTES = 50_000
MAX_ATTACHMENTS = 5
MAX_LOG_BYTES = 20_000

Stage = Literal["started", "review", "done"]


class Place(Value):
    """A conversation: a ticket's, or a pull request's."""

    connection: str
    key: str


class Receipt(Value):
    """The provider's evidence that a write is there."""

    text: str
    key: str | None = None  # of the ticket or pull request that it made
    url: str | None = None


class Hint(Value):
    """Something may have changed, so read it again. Nothing else of a webhook's payload is believed."""

    kind: Literal["ticket", "pull", "commit"]
    scope: str
    key: str


class Changed(NamedTuple):
    hint: Hint
    concerns_forge: bool  # a ticket with the label, or a pull request of Forge's account


class Remark(Value):
    """Something that a person did once, under an id of its own."""

    id: str
    kind: Literal["comment", "labelled", "unlabelled", "review", "approval", "inline"]
    author: str
    author_name: str = ""
    at: datetime
    text: str  # or the label
    marker: str | None = None
    edited: bool = False
    thread: str | None = None  # of an inline comment
    location: str | None = None  # its file and line
    resolved: bool = False

    @property
    def who(self) -> str:
        return self.author_name or self.author


class Issue(Value):
    """A ticket as it stands."""

    key: str
    url: str
    title: str
    description: str
    reporter: str
    types: tuple[str, ...]  # its type if it has one, then its labels, in lower case
    labels: tuple[str, ...]
    components: tuple[str, ...] = ()
    status: str
    open: bool
    updated_at: datetime


class Pull(Value):
    key: str
    url: str
    state: Literal["open", "merged", "closed"]
    branch: str | None  # None: it comes from a fork
    head: str
    title: str
    body: str
    marker: str | None
    merged_by: str | None
    updated_at: datetime


class CheckRun(Value):
    """The newest run of one check on one commit."""

    id: str
    name: str
    state: Literal["pending", "passed", "failed"]
    summary: str = ""
    job: str | None = None  # where the provider keeps a log


class NewTicket(NamedTuple):
    parent: str
    kind: Literal["epic", "task"]
    title: str
    text: str
    marker: str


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
        """It looks further back than asked, by the provider's own lag. With no time: what is open."""

    async def comments(self, key: str) -> list[Remark]:
        """Oldest first."""

    async def comment(self, key: str, text: str, marker: str) -> Receipt: ...

    async def edit_comment(self, key: str, comment: str, text: str, marker: str) -> Receipt: ...

    async def remove_comment(self, key: str, remark: str) -> None:
        """One that is already gone is no error."""

    async def close(self) -> None: ...


class Tracker(Connection, Protocol):
    async def ticket(self, key: str) -> Issue: ...

    async def history(self, key: str) -> list[Remark]:
        """Comments and label changes, in the order they happened."""

    async def attachments(self, key: str, holders: Sequence[str], authors: Collection[str]) -> Mapping[str, bytes]:
        """The small files of these comments, or of the description for the key itself. On Jira, of these people."""

    async def define_labels(self, scope: str, names: Collection[str]) -> None: ...

    async def relabel(self, key: str, add: Collection[str], remove: Collection[str]) -> None: ...

    def is_at(self, issue: Issue, stage: Stage, status: str) -> bool: ...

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

    async def reviews(self, key: str) -> list[Remark]:
        """Verdicts and inline comments."""

    async def reply(self, key: str, thread: str, text: str, marker: str) -> Receipt: ...

    async def checks(self, repository: str, commit: str) -> list[CheckRun]: ...

    async def log(self, repository: str, job: str) -> str:
        """Its end."""


def scope_of(key: str) -> str:
    return key.rpartition("#" if "#" in key else "-")[0]


async def discussion(host: CodeHost, key: str) -> list[Remark]:
    """A pull request's three feeds as one."""
    return sorted([*await host.comments(key), *await host.reviews(key)], key=lambda remark: remark.at)
