"""A ticket as a model may read it: the words and text files of those whom the project hears, with nothing hidden."""

from collections.abc import Sequence

from contracts import speech
from contracts.errors import ProviderRefusal
from contracts.markdown import visible
from contracts.projects import Audience
from contracts.providers import Issue, Remark, Tracker
from contracts.run import MAX_GOAL_CHARS
from contracts.text import clip, one_line
from contracts.textfile import Encoding, quote_file

MAX_COMMENTS = 30


async def goal_of(tracker: Tracker, issue: Issue, history: Sequence[Remark], audience: Audience) -> str:
    plain = [
        each for each in history if each.kind == "comment" and not each.marker and not speech.addresses_forge(each.text)
    ]
    heard = [each for each in plain if await audience.standing(each.author) != "outsider"][-MAX_COMMENTS:]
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
    tracker: Tracker, key: str, comments: Sequence[Remark], authors: set[str], *, of_the_ticket: bool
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
