"""A ticket as a model may read it: the words and text files of those whom the project hears, with nothing hidden."""

from collections.abc import Sequence

from common.markdown import addresses_forge, quote_file, visible
from common.text import clip, one_line
from common.textfile import Encoding
from contracts.errors import ProviderRefusal
from contracts.ports.projects import TrustPolicy
from contracts.ports.providers import Tracker
from contracts.run import MAX_GOAL_CHARS
from contracts.tickets.providers import HistoryItem, Ticket

MAX_COMMENTS = 30


async def goal_of(tracker: Tracker, issue: Ticket, history: Sequence[HistoryItem], trust_policy: TrustPolicy) -> str:
    plain = [each for each in history if each.kind == "comment" and not each.marker and not addresses_forge(each.text)]
    heard = [each for each in plain if await trust_policy.level_of(each.author) != "outsider"][-MAX_COMMENTS:]
    comments = [f"## Comment by {one_line(each.who)}\n\n{clip(visible(each.text), 8000)}" for each in heard]
    files = await attachments(
        tracker, issue.key, heard, {issue.reporter, *(each.author for each in heard)}, of_the_ticket=True
    )
    parts = [
        one_line(visible(issue.title), 500) or issue.key,
        clip(visible(issue.description), MAX_GOAL_CHARS // 2),
        *comments,
        *files,
    ]
    return clip("\n\n".join(filter(None, parts)), MAX_GOAL_CHARS - 100)


async def attachments(
    tracker: Tracker, key: str, comments: Sequence[HistoryItem], authors: set[str], *, of_the_ticket: bool
) -> list[str]:
    try:
        files = await tracker.attachments(key, [key] * of_the_ticket + [each.id for each in comments], authors)
    except ProviderRefusal:
        return ["The attachments could not be read."]
    texts = {
        name: content[len(found.mark) :].decode(found.codec, "replace")
        for name, content in files.items()
        if (found := Encoding.of(content))
    }
    return [quote_file(one_line(name), clip(text.replace("\r\n", "\n"), 20_000)) for name, text in texts.items()]
