"""Trackers and code hosts, in terms that belong to none of them.

A ticket or a pull request is named by a key: `acme/shop#12`, or `SHOP-12`. Its scope is the repository or the
Jira project. Text is Markdown.
"""

from datetime import datetime
from typing import Literal, NamedTuple

from contracts.values import Value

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
    """Names something that may have changed and must be read again. The rest of a webhook's payload is ignored."""

    kind: Literal["ticket", "pull", "commit"]
    scope: str
    key: str


class Changed(NamedTuple):
    hint: Hint
    concerns_forge: bool  # a ticket with the label, or a pull request of Forge's account


class HistoryItem(Value):
    """One comment, review or label change, with an id of its own."""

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


class Ticket(Value):
    """A ticket's current state."""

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


def scope_of(key: str) -> str:
    return key.rpartition("#" if "#" in key else "-")[0]
