"""Puts earlier messages into a form that every server accepts. The journal keeps them as they were written."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from pydantic_core import from_json

from common.parsers.json_text import parse_loosely
from common.text import storable_json
from contracts.conversation import ChatMessage, ModelInput, ModelRequest, Reply, ToolResult
from contracts.settings.models import ProviderSettings
from contracts.values import digest_of

ID_CHARS = 9  # Mistral accepts no other length
NAMES_CACHED = 100  # every request repeats the name of every earlier call

_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")


def sendable(request: ModelRequest, provider: ProviderSettings) -> Iterator[ChatMessage]:
    messages = _with_usable_ids(request)
    return messages if provider.vision else map(_without_images, messages)


def _without_images(message: ChatMessage) -> ChatMessage:
    return message.without_images("this model cannot see images") if isinstance(message, ModelInput) else message


def call_id(seed: str) -> str:
    return digest_of(seed)[:ID_CHARS]


@lru_cache(NAMES_CACHED)
def valid_name(name: str) -> str:
    return _NOT_IN_A_NAME.sub("_", name[:64]) or "unnamed"


def valid_arguments(text: str) -> str:
    """Many servers parse every earlier call, and refuse the request if one is not a JSON object."""
    return text if _strict_object(text) is not None else json.dumps(arguments_object(text) or {})


def arguments_object(text: str) -> dict[str, Any] | None:
    if (value := _strict_object(text)) is not None:
        return value
    try:
        return _strict_object(json.dumps(storable_json(parse_loosely(text))))  # an escape may be half a character
    except (ValueError, RecursionError):
        return None


def _strict_object(text: str) -> dict[str, Any] | None:
    try:
        value = from_json(text, allow_inf_nan=False)
    except (ValueError, TypeError):
        return None
    return value if isinstance(value, dict) else None


def _with_usable_ids(request: ModelRequest) -> Iterator[ChatMessage]:
    """Replaces an id that is empty or repeated. Each provider has its own rule for ids, so another model's go too."""
    used = {""}
    new_ids: list[str] = []  # for the results that follow, which are in the order of the calls
    for position, message in enumerate(request.messages):
        if isinstance(message, Reply):
            ids = {call.id for call in message.calls}
            are_unique = len(ids) == len(message.calls) and used.isdisjoint(ids)
            are_usable = are_unique and message.model in (None, request.model)
            new_ids = [] if are_usable else [call_id(f"{position}/{index}") for index in range(len(message.calls))]
            used |= ids
            yield _with_ids(message, new_ids) if new_ids else message
        elif new_ids and isinstance(message, ToolResult):
            yield message.but(call_id=new_ids.pop(0))
        else:
            yield message


def _with_ids(reply: Reply, ids: Sequence[str]) -> Reply:
    return reply.but(calls=[call.but(id=new) for call, new in zip(reply.calls, ids, strict=True)])
