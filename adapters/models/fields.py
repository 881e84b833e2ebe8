"""Reads the small fields of a reply in which servers differ: stop reasons, calls and token counts."""

import json
import re
import secrets
from collections.abc import Iterable
from typing import Any

from adapters.models.history import call_id
from contracts.conversation import Stop, ToolCall, Usage
from contracts.errors import TransientError

# A gateway often passes on the reason of the server behind it, so one table serves every wire format.
_REASONS: dict[Stop, str] = {
    "complete": "stop end_turn stop_sequence pause_turn completed eos eos_token end "
    "tool_calls tool_call tool_use function_call",
    "truncated": "length max_tokens max_output_tokens model_length model_context_window_exceeded "
    "reasoning_deadline_exceeded",
    "malformed": "schema_enforcement_failed malformed_function_call unexpected_tool_call malformed_tool_use",
    "refused": "refusal content_filter content_filtered safety recitation prohibited_content blocklist sensitive "
    "guardrail_intervened",
}
_STOPS = {reason: stop for stop, reasons in _REASONS.items() for reason in reasons.split()}
_SERVER_FAILURES = ("error", "abort", "network_error", "insufficient_system_resource")
_NAME_DECORATION = re.compile(r"\A(functions|default_api)[.:]|<\|.*", re.DOTALL)  # from a model's chat template


def stop_of(reason: object) -> Stop:
    """A whole reply that gives no reason is complete."""
    word = str(reason or "stop").rpartition(":")[2].strip().lower()  # Gemini puts a category before it
    if word in _SERVER_FAILURES:
        raise TransientError(f"The provider gave up on the reply, with the reason '{word}'.")
    return _STOPS.get(word, "unknown")


def tool_calls(written: Iterable[tuple[Any, Any, Any]]) -> tuple[ToolCall, ...]:
    """Takes each call's id, name and arguments. A call with no id, or with another call's, gets a new one."""
    calls: dict[str, ToolCall] = {}
    for given_id, name, arguments in written:
        own_id = str(given_id or "")
        if not own_id or own_id in calls:
            own_id = call_id(secrets.token_hex())
        plain_name = _NAME_DECORATION.sub("", str(name or "")).strip()
        text = as_text(arguments)
        calls[own_id] = ToolCall(id=own_id, name=plain_name, arguments=text if text.strip() else "{}")
    return tuple(calls.values())


def as_text(arguments: object) -> str:
    if arguments is None:
        return ""
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def count(usage: Any, *paths: str) -> int:
    """The first positive number at one of the dotted paths, or 0."""
    for path in paths:
        value = usage
        for key in path.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        if isinstance(value, str) and value.isdecimal():
            value = int(value[:12])
        if isinstance(value, int | float) and 0 < value < 1e12:
            return int(value)
    return 0


def openai_usage(usage: Any) -> Usage | None:
    """None if the server counted nothing. In OpenAI's two formats, the input count includes the cached tokens."""
    sent = count(usage, "prompt_tokens", "input_tokens")
    if not sent:
        return None
    read = count(
        usage,
        "prompt_tokens_details.cached_tokens",
        "input_tokens_details.cached_tokens",
        "prompt_cache_hit_tokens",
        "cache_read_input_tokens",
        "cached_tokens",
    )
    written = count(
        usage,
        "prompt_tokens_details.cache_write_tokens",
        "input_tokens_details.cache_write_tokens",
        "cache_creation_input_tokens",
    )
    # Gemini and xAI bill thinking as output, and count it only in the total.
    output = max(count(usage, "completion_tokens", "output_tokens"), count(usage, "total_tokens") - sent)
    return Usage(
        calls=1,
        input_tokens=max(0, sent - read - written),
        output_tokens=output,
        cache_read_tokens=read,
        cache_write_tokens=written,
    )
