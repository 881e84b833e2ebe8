"""Turns a ticket into a run's goal. It leaves out hidden text, and the comments and files of outsiders."""

from collections.abc import Collection, Sequence

from common.markdown import addresses_forge, quote_file, visible
from common.text import clip, one_line
from common.textfile import Encoding
from contracts.errors import ProviderRefusal
from contracts.ports.projects import TrustPolicy
from contracts.ports.providers import Tracker
from contracts.run import MAX_GOAL_CHARS
from contracts.tickets.providers import HistoryItem, Ticket

MAX_COMMENTS = 30
MAX_COMMENT_CHARS = 8000
MAX_ATTACHMENT_CHARS = 20_000


async def goal_of(tracker: Tracker, ticket: Ticket, history: Sequence[HistoryItem], trust: TrustPolicy) -> str:
    plain = [each for each in history if each.kind == "comment" and not each.marker and not addresses_forge(each.text)]
    heard = [each for each in plain if await trust.level_of(each.author) != "outsider"][-MAX_COMMENTS:]
    holders = [ticket.key, *(each.id for each in heard)]
    authors = {ticket.reporter, *(each.author for each in heard)}
    parts = [
        one_line(visible(ticket.title), 500) or ticket.key,
        clip(visible(ticket.description), MAX_GOAL_CHARS // 2),
        *(f"## Comment by {one_line(each.who)}\n\n{clip(visible(each.text), MAX_COMMENT_CHARS)}" for each in heard),
        *await quote_attachments(tracker, ticket.key, holders, authors),
    ]
    return clip("\n\n".join(filter(None, parts)), MAX_GOAL_CHARS - 100)


async def quote_attachments(tracker: Tracker, key: str, holders: Sequence[str], authors: Collection[str]) -> list[str]:
    """The text files that are attached to the holders. A holder is a comment's id, or the key for the description."""
    try:
        files = await tracker.attachments(key, holders, authors)
    except ProviderRefusal:
        return ["The attachments could not be read."]
    quoted = []
    for name, content in files.items():
        if encoding := Encoding.of(content):
            text = content[len(encoding.mark) :].decode(encoding.codec, "replace").replace("\r\n", "\n")
            quoted.append(quote_file(one_line(name), clip(text, MAX_ATTACHMENT_CHARS)))
    return quoted
