"""Markdown that crosses a tracker's boundary: what people wrote on the way in, and what models wrote on the way out."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from contracts.text import one_line, storable

if TYPE_CHECKING:
    from markdown_it.token import Token

MAX_READ_CHARS = 200_000
JOINER = "\u2060"  # shows as nothing, and ends whatever word a provider was looking for

_CLOSING = r"\b(?:clos(?:e[sd]?|ing)|fix(?:e[sd]|ing)?|resolv(?:e[sd]?|ing)|reopen(?:s|ed)?)"
_CLOSES = re.compile(rf"{_CLOSING}(?=:?\s+\S{{0,200}}(?:[#!/-]\d))", re.IGNORECASE)
_ACTS = re.compile(r"@(?=\w)|#(?=\d)|<(?=[A-Za-z/!?])|!(?=[\[\d])|&(?=#?\w{1,30};)|/(?=forge\b)|\bGH-(?=\d)")
_INVISIBLE = re.compile("[\u200b\u202a-\u202e\u2060-\u2069\ufeff\U000e0000-\U000e0fff]")
_HIDDEN = re.compile(
    r"<!--.*?(?:-->|\Z)|<\?.*?(?:\?>|\Z)|<(script|style)\b.*?(?:</\1>|\Z)"
    r"|^ {0,3}\[[^\]\n]{1,999}\]:(?! *<?https?:)[^\n]*",
    re.DOTALL | re.IGNORECASE | re.MULTILINE,
)
_UNSEEN_WORDS = re.compile(
    r"""(?<=!\[)[^\]\n]{1,5000}(?=\]\()| +"[^"\n]{1,5000}"(?=\))|\s(?:alt|title)="[^"]{1,5000}\""""
)


def inert(text: str) -> str:
    """It reads the same, but mentions nobody, closes nothing, loads no image, holds no HTML and gives no command."""
    lines = _lines(text)
    tamed = without_closing(_ACTS.sub(rf"\g<0>{JOINER}", "\n".join(lines))).split("\n")
    for fence in _fences(tamed):
        tamed[fence.start + 1 : fence.stop] = lines[fence.start + 1 : fence.stop]
    return _closed("\n".join(tamed))


def code(text: str) -> str:
    """A name that is someone else's, as a span that it cannot end."""
    return "`" + without_closing(one_line(text, 200)).replace("`", "'").replace("|", "/") + "`"


def without_closing(text: str) -> str:
    """`Closes #7` in a commit's message would close that ticket when the commit is merged."""
    return _CLOSES.sub(lambda word: f"{word[0][0]}{JOINER}{word[0][1:]}", text)


def fitted(text: str, notice: str, fits: Callable[[str], bool]) -> str:
    """Shortened until it fits, with any open fence closed and the notice after it."""
    shown, room = text, min(len(text), MAX_READ_CHARS)
    while room and not fits(shown):
        room = room * 4 // 5
        shown = f"{_closed(text[:room])}\n\n{notice}"
    return shown


def visible(text: str) -> str:
    """Without what a reader of the rendered page would not have seen."""
    lines, parts, start = _lines(_INVISIBLE.sub("", text[:MAX_READ_CHARS])), [], 0
    for fence in (*_fences(lines), range(len(lines), len(lines))):
        prose = "\n".join(lines[start : fence.start])
        parts += [_UNSEEN_WORDS.sub("", _HIDDEN.sub("", prose)), *lines[fence.start : fence.stop]]
        start = fence.stop
    return "\n".join(parts).lstrip("\n").rstrip()


def spoken(text: str) -> list[tuple[str, bool]]:
    """Each visible line, and whether it is the writer's own prose: not quoted, listed or code."""
    lines = _lines(visible(text))
    paragraphs = [each.map for each in _parse(lines) if each.type == "paragraph_open" and each.map and not each.level]
    own = {number for start, stop in paragraphs for number in range(start, stop)}
    return [(line, number in own) for number, line in enumerate(lines)]


def _lines(text: str) -> list[str]:
    return re.split(r"\r\n?|\n", storable(text))


def _parse(lines: list[str]) -> "list[Token]":
    from markdown_it import MarkdownIt

    return MarkdownIt().disable("inline").parse("\n".join(lines))


def _fences(lines: list[str]) -> list[range]:
    """Only those at the top level, where every provider agrees on what a fence is."""
    return [range(*each.map) for each in _parse(lines) if each.type == "fence" and each.map and not each.level]


def _closed(text: str) -> str:
    last = _parse([text, "", "end"])[-1]
    return f"{text}\n{last.markup}" if last.type == "fence" else text
