"""Jira's document format, to and from Markdown. A marker is a last line in small grey print."""

import json
import re
from typing import Any

import marklas
from markdown_it import MarkdownIt

_MARKER = re.compile(r"forge:([0-9a-f]{20})")
_SMALL_AND_GREY = [{"type": "subsup", "attrs": {"type": "sub"}}, {"type": "textColor", "attrs": {"color": "#97a0af"}}]
_NEEDS_CONTENT = ("listItem", "blockquote", "tableCell", "tableHeader")
_CODE_OR_ESCAPE = re.compile(
    r"(^ *(`{3,}).*?^ *\2|`[^`\n]*`)|\\([!-/:-;=?@\[-`{-~])|(?<!\\)(<br>)", re.DOTALL | re.MULTILINE
)


def to_document(markdown: str, marker: str) -> dict[str, Any]:
    lines = markdown.split("\n")
    spans = [
        each.map
        for each in MarkdownIt().enable("table").disable("inline").parse(markdown)
        if each.map and not each.level
    ]
    blocks = [block for start, stop in spans for block in _converted("\n".join(lines[start:stop]))]
    last = {"type": "paragraph", "content": [{"type": "text", "text": f"forge:{marker}", "marks": _SMALL_AND_GREY}]}
    return {"type": "doc", "version": 1, "content": [*blocks, last]}


def _converted(markdown: str) -> list[dict[str, Any]]:
    """Falls back to a code block if conversion drops any word, because people must see all that they approve."""
    blocks: list[dict[str, Any]] = _valid(marklas.to_adf(markdown)).get("content", [])
    kept = json.dumps(blocks, ensure_ascii=False)
    if all(word in kept for word in re.findall(r"[^\W\d_]{2,}", markdown)):
        return blocks
    return [{"type": "codeBlock", "content": [{"type": "text", "text": markdown.rstrip()}]}]


def to_markdown(document: dict[str, Any] | str | None) -> tuple[str, str | None]:
    """The text and its marker."""
    if not isinstance(document, dict):
        return document or "", None
    blocks = list(document.get("content") or ())
    marker = _MARKER.fullmatch(_text(blocks[-1])) if blocks and blocks[-1].get("type") == "paragraph" else None
    shown = _without_hidden({**document, "content": blocks[:-1] if marker else blocks})
    try:
        markdown = _CODE_OR_ESCAPE.sub(lambda found: found[1] or found[3] or "\n", marklas.to_md(shown, plain=True))
    except Exception:  # a node that is newer than the converter must not lose the ticket
        markdown = "\n\n".join(map(_text, shown["content"]))
    return markdown.strip(), marker[1] if marker else None


def _text(node: dict[str, Any]) -> str:
    return str(node.get("text") or "") + "".join(map(_text, node.get("content") or ()))


def _without_hidden(node: dict[str, Any]) -> dict[str, Any]:
    """Removes white text, which people cannot see but a model would read."""

    def is_white(child: dict[str, Any]) -> bool:
        return any(
            mark.get("type") == "textColor" and re.fullmatch("#(f.){3}", mark["attrs"]["color"].lower())
            for mark in child.get("marks") or ()
        )

    children = [_without_hidden(each) for each in node.get("content") or () if not is_white(each)]
    return {**node, "content": children} if "content" in node else node


def _valid(node: dict[str, Any]) -> dict[str, Any]:
    """The schema refuses empty text, and containers with nothing in them."""
    children = [_valid(each) for each in node.get("content") or () if each.get("text") != ""]
    if not children and node["type"] in _NEEDS_CONTENT:
        children = [{"type": "paragraph", "content": []}]
    return {**node, "content": children} if children or "content" in node else node
