"""Forge's markers and mentions in a provider's Markdown. A marker is an HTML comment, which people do not see."""

import re
from difflib import SequenceMatcher
from typing import NamedTuple

from common.markdown import MAX_READ_CHARS

OPENING = "<!-- forge:begin Forge rewrites this part, down to its next marker. Write above or below it. -->"

_LAST_LINE_MARKER = re.compile(r"(?:\A|\n)<!-- forge:([0-9a-f]{20}) -->\s*\Z")
_MARKER = re.compile(r"^<!-- forge:([0-9a-f]{20}) -->", re.MULTILINE)
_OPENING = re.compile(r"<!-- forge:begin\b[^<>\n]*-->")


def marked(text: str, marker: str) -> str:
    return f"{text}\n\n<!-- forge:{marker} -->"


def unmarked(body: str | None) -> tuple[str, str | None]:
    """Only a marker on a last line of its own counts, so a reply that quotes Forge is still a person's."""
    found = _LAST_LINE_MARKER.search(body or "")
    return (found.string[: found.start()].rstrip(), found[1]) if found else (body or "", None)


class Description(NamedTuple):
    """A pull request's description: Forge's own part, and what people wrote around it."""

    above: str = ""
    own: str = ""
    marker: str | None = None
    below: str = ""

    @classmethod
    def parse(cls, body: str | None) -> "Description":
        """With no opening line, as earlier releases wrote it, Forge's part starts at the top."""
        body = body or ""
        markers = list(_MARKER.finditer(body))
        if not markers:
            return cls(above=_trimmed(_OPENING.sub("", body)))
        end = markers[-1]
        opening = _OPENING.search(body, 0, end.start())
        above = body[: opening.start()] if opening else ""
        own = body[opening.end() if opening else 0 : end.start()]
        return cls(_trimmed(above), _trimmed(own), end[1], _trimmed(body[end.end() :]))

    @property
    def text(self) -> str:
        return _paragraphs(self.above, self.own, self.below)

    def with_own_part(self, text: str, marker: str, keep: str = "") -> str:
        return _paragraphs(self.above, keep, OPENING, marked(text, marker), self.below)


def added_lines(before: str, after: str) -> str:
    """The lines that are new or changed in `after`. Each run of them is a paragraph."""
    old = [line.rstrip() for line in before.splitlines()]
    new = [line.rstrip() for line in after.splitlines()]
    changes = SequenceMatcher(None, old, new).get_opcodes()
    return _paragraphs(*(_trimmed("\n".join(new[start:stop])) for tag, _, _, start, stop in changes if tag != "equal"))


def mentions_forge(markdown: str, account: str = "forge") -> bool:
    """Whether it has `@forge` or `@ACCOUNT` outside quotes, code and HTML. An App's name needs no `[bot]`."""
    names = f"forge|{re.escape(account.removesuffix('[bot]'))}"
    mention = re.compile(rf"(?<![\w@/.-])@(?:{names})(?![\w@-]|[./]\w)", re.IGNORECASE | re.ASCII)
    if not mention.search(markdown):
        return False
    from markdown_it import MarkdownIt

    quotes = 0
    for token in MarkdownIt().parse(markdown[:MAX_READ_CHARS]):
        if token.type.startswith("blockquote"):
            quotes += token.nesting
        if not quotes and any(each.type == "text" and mention.search(each.content) for each in token.children or ()):
            return True
    return False


def utf16_length(text: str) -> int:
    """The length as JavaScript and Java count it, where an emoji takes two."""
    return len(text.encode("utf-16-le")) // 2


def _trimmed(text: str) -> str:
    return text.lstrip("\r\n").rstrip()


def _paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))
