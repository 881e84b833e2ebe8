"""Joins the chunks of a Chat Completions stream into the reply that would have come unstreamed."""

from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from adapters.models.fields import as_text
from adapters.models.reader import DONE, ErrorEvent, Json

_TEXTS = ("refusal", "reasoning", "reasoning_content")
_SIGNATURES = ("extra_content", "thought_signature")


async def assemble(events: AsyncIterator[Json]) -> Json | None:
    stream = _Stream()
    try:
        async for chunk in events:
            if chunk is DONE:
                return stream.reply() if stream.has_begun else None
            stream.add(chunk)
            if stream.reason and chunk.get("usage") and not chunk.get("choices"):
                break
    except ErrorEvent as event:
        # OpenRouter follows a reply that reached the output limit with an error, which holds the usage.
        if stream.reason in (None, "error"):
            raise
        with suppress(AttributeError):
            stream.add_totals(event.payload)
    return stream.reply() if stream.reason else None


def usage_in(chunk: Json) -> Any:
    choice = (chunk.get("choices") or [{}])[0]
    return chunk.get("usage") or (chunk.get("x_groq") or {}).get("usage") or choice.get("usage")


def calls_in(message: Json) -> list[Json]:
    """`function_call` is the older form, which holds a single call. Some servers leave out the `function` wrapper."""
    older = message.get("function_call")
    calls = message.get("tool_calls") or ([{"function": older}] if older else [])
    if isinstance(calls, dict):
        calls = [calls]
    return [call | {"function": call.get("function") or call} for call in calls]


class _Stream:
    def __init__(self) -> None:
        self.reason: str | None = None
        self._totals: Json = {}
        self._texts: defaultdict[str, list[str]] = defaultdict(list)
        self._content: list[str | Json] = []
        self._details: list[Json] = []
        self._signatures: Json = {}
        self._calls: list[Json] = []

    @property
    def has_begun(self) -> bool:
        return bool(self.reason or self._content or self._calls)

    def add(self, chunk: Json) -> None:
        self.add_totals(chunk)
        for choice in (chunk.get("choices") or ())[:1]:
            if choice.get("error"):
                raise ErrorEvent(choice)
            self._add_delta(choice.get("delta") or choice.get("message") or {})
            self.reason = choice.get("finish_reason") or self.reason

    def add_totals(self, chunk: Json) -> None:
        found = {"id": chunk.get("id"), "system_fingerprint": chunk.get("system_fingerprint"), "usage": usage_in(chunk)}
        self._totals |= {key: value for key, value in found.items() if value}

    def _add_delta(self, delta: Json) -> None:
        if content := delta.get("content"):
            self._content.extend(content if isinstance(content, list) else [content])
        for key in _TEXTS:
            if isinstance(delta.get(key), str):
                self._texts[key].append(delta[key])
        for detail in delta.get("reasoning_details") or ():
            _add_detail(self._details, detail)
        self._signatures |= {key: delta[key] for key in _SIGNATURES if delta.get(key)}
        for piece in calls_in(delta):
            _add_to_call(self._calls, piece)

    def reply(self) -> Json:
        message: Json = {key: "".join(parts) for key, parts in self._texts.items()} | self._signatures
        message |= {"content": _joined(self._content), "tool_calls": self._calls}
        if self._details:
            message["reasoning_details"] = self._details
        return self._totals | {"choices": [{"message": message, "finish_reason": self.reason}]}


def _joined(pieces: list[Any]) -> str | list[Json]:
    """Content is a string, unless the server sent typed parts. Neighbours of one type then become one part."""
    if all(isinstance(piece, str) for piece in pieces):
        return "".join(pieces)
    parts: list[Json] = []
    for piece in pieces:
        _add_part(parts, {"type": "text", "text": piece} if isinstance(piece, str) else piece)
    return parts


def _add_part(parts: list[Json], part: Json) -> None:
    """A part keeps its text, or its own list of parts, under the key that its type names."""
    kind = part.get("type", "")
    last = parts[-1] if parts and parts[-1].get("type") == kind else {}
    earlier = last.get(kind)
    added = part.get(kind)
    if isinstance(earlier, str) and isinstance(added, str):
        last |= part | {kind: earlier + added}
    elif isinstance(earlier, list) and isinstance(added, list):
        for each in added:
            _add_part(earlier, each)
        last |= part | {kind: earlier}
    else:
        parts.append(part)


def _add_detail(details: list[Json], piece: Json) -> None:
    """OpenRouter streams a block of reasoning in pieces, and its signature last. Encrypted data comes whole."""
    last = details[-1] if details else {}
    is_same_block = bool(last) and all(last.get(key) == piece.get(key) for key in ("type", "index"))
    if not is_same_block or "data" in piece or (last.get("signature") and piece.get("text")):
        details.append(piece)
        return
    for key, value in piece.items():
        if key in ("text", "summary"):
            last[key] = (last.get(key) or "") + (value or "")
        elif value:
            last[key] = value


def _add_to_call(calls: list[Json], piece: Json) -> None:
    added = piece["function"]
    call = next((each for each in reversed(calls) if _continues(each, piece)), None)
    if call is None:
        call = {"function": {"name": None, "arguments": ""}}
        calls.append(call)
    call |= {key: value for key, value in piece.items() if key != "function" and value not in (None, "")}
    function = call["function"]
    function["name"] = function["name"] or added.get("name")
    function["arguments"] += as_text(added.get("arguments"))


def _continues(call: Json, piece: Json) -> bool:
    """Some servers give every call the same index, or the same id, or neither. Others change the id in each piece."""
    index = piece.get("index")
    if index is not None and index != call.get("index"):
        return False
    added = piece["function"]
    has_other_id = bool(piece.get("id") and call.get("id")) and piece["id"] != call["id"]
    if not added.get("name"):
        return index is not None or not has_other_id
    begins_arguments = as_text(added.get("arguments")).startswith("{")
    is_next_call = begins_arguments and call["function"]["arguments"].rstrip().endswith("}")
    return not (has_other_id or is_next_call or call["function"]["name"] not in (None, added["name"]))
