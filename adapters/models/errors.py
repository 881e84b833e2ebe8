"""Translates a model provider's error into what the caller does next: retry, shorten the request, or ask a person."""

import json
import math
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

from common.text import clip, one_line
from contracts.conversation import Reply
from contracts.errors import ContextOverflow, ForgeError, NeedsPerson, RequestRefused, TransientError
from contracts.settings.models import ProviderSettings

MAX_SEARCHED_CHARS = 4000


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_NO_CREDIT = _any_of(
    "insufficient.(quota|balance|credit)",
    "credit.balance",
    "spend_limit",
    "billing_error",
    "budget_exceeded",
    r"limit: 0\b",
)
_BAD_KEY = _any_of("api.key.(not.valid|invalid|expired)", "(invalid|incorrect).(x.)?api.key")
_BAD_MODEL = _any_of(
    "model.(not.found|decommissioned)",
    "deployment.?not.?found",
    "(unknown|invalid|no such|not a valid) model",
    r"model\b.{0,120}(not found|not exist|identifier is invalid)",
    '"model: ',
)
_OVERFLOW = _any_of(
    "context.(length|window|size)",
    "(prompt|input) is too long",
    "maximum (context|prompt length)",
    "exceeds the maximum number of tokens",
    "exceeded model token limit",
    "reduce the length",
)
_OVER_THE_RATE_FOR_EVER = _any_of("request too large")  # one request is larger than a minute's allowance
_BAD_GENERATION = _any_of(
    "tool_use_failed",
    "json_validate_failed",
    "output_parse_failed",
    "malformed_function_call",
    "(error parsing|failed to parse) tool.call",
    "failed to parse input at pos",
    "does not match the expected .{0,40}format",
)
_BAD_REASONING = _any_of(
    "thinking.{0,3} block",
    "(invalid|corrupt).{0,20}signature",
    "signature.{0,20}(invalid|not valid)",
    "encrypted.content",
    "type 'reasoning'",
    "'reasoning' item",
    "items are not persisted",
)
_NO_VISION = _any_of("image", "multi.?modal")
_CAUSED_BY_THE_REQUEST = _any_of(_NO_VISION.pattern, "must alternate")  # llama.cpp and Ollama answer these with 500
_FILTERED = _any_of("content.(filter|management|policy)", "invalid_prompt", "moderation", "data_inspection_failed")
_NO_EFFORT = _any_of("effort", r"(?<![-:])\bthinking")  # the word can also end a model's name
_NO_TOOLS = _any_of("support.{0,20}tool", "tool.{0,30}support", "tool.choice", "--jinja")

# For a refused request. The first that matches is given.
_REMEDIES = (
    (_FILTERED, "Its content filter refuses this conversation. Choose another model"),
    (_NO_VISION, "Choose a model that can see, or set provider.vision = false"),
    (_NO_EFFORT, 'Change provider.reasoning_effort, perhaps to "none"'),
    (_any_of("max_(completion_|output_)?tokens"), "Set a lower provider.max_output_tokens"),
    (_NO_TOOLS, 'Choose a model that can call tools, or set provider.replies = "schema"'),
)

# The status that an error inside a stream stands for, if it gives no number.
_STATUS_BY_TYPE = {
    401: _any_of("authentication_error"),
    403: _any_of("permission_error"),
    404: _any_of("not_found_error"),
    413: _any_of("request_too_large"),
    429: _any_of("rate_limit", "slow_down"),
    400: _any_of("invalid_", "bad_?request", _OVERFLOW.pattern, _FILTERED.pattern),
}


def translate_error(
    status: int, body: Any, headers: Mapping[str, str], provider: ProviderSettings | None = None
) -> ForgeError:
    """Status 200 stands for an error that arrived inside a stream."""
    error = _error_in(body)
    text = _searched(body)
    words = one_line(_message(error), 400).rstrip(". ")
    summary = f"The provider {'sent an error' if status == 200 else f'answered {status}'}: {words}."
    if status == 200:
        status = _implied_status(error, text)
    if remedy := _remedy_in_settings(status, text, provider):
        return NeedsPerson("provider", f"{summary} {remedy}, then resume.")
    if status == 413 or (_OVER_THE_RATE_FOR_EVER if status == 429 else _OVERFLOW).search(text):
        return ContextOverflow(one_line(words, 200))
    if _is_transient(status, text):
        return TransientError(summary, _delay(headers))
    message = f"{summary} {_remedy_for_request(status, text)}, then resume."
    return RequestRefused(message, text, about_reasoning=bool(_BAD_REASONING.search(text)))


def bad_generation(status: int, body: Any) -> Reply | None:
    """The reply behind an error that only means that the server could not use what the model wrote."""
    if status not in (200, 400, 422, 500, 502) or not _BAD_GENERATION.search(_searched(body)):
        return None
    error = _error_in(body)
    written = str(error.get("failed_generation") or "")
    return Reply(text=clip(written, 4000), stop="malformed", stop_detail=one_line(_message(error), 600))


def _remedy_in_settings(status: int, text: str, provider: ProviderSettings | None) -> str | None:
    if status == 402 or _NO_CREDIT.search(text):
        return "Add credit or raise the account's spending limit"
    if status == 407:
        return "Put the proxy's user and password in HTTPS_PROXY"
    if status == 401 or (status == 403 and not _FILTERED.search(text)) or _BAD_KEY.search(text):
        if provider and provider.cloud and not provider.api_key_env:
            return f"{provider.cloud.sign_in}, for an identity that may use this model"
        if provider and provider.has_credential_header:
            return f"Export a credential that may use this model in {' and '.join(provider.secret_variables)}"
        variable = (provider.key_variable if provider else None) or "a variable that provider.api_key_env names"
        return f"Export a key that may use this model in {variable}"
    if status in (400, 404, 422) and _BAD_MODEL.search(text):
        return "Correct the model's name in provider.default_model, the role's `model` or --model"
    if status < 400 or status in (405, 501, 505):
        return "Correct provider.base_url"
    return None


def _remedy_for_request(status: int, text: str) -> str:
    for pattern, remedy in _REMEDIES:
        if pattern.search(text):
            return remedy
    if status == 404:
        return "Check provider.base_url, provider.kind and the model's name in provider.default_model"
    return "Check the provider's settings and the model's name"


def _is_transient(status: int, text: str) -> bool:
    if status == 500:
        return not _CAUSED_BY_THE_REQUEST.search(text)
    return status in (408, 409, 425, 429, 498, 499) or status > 500


def _implied_status(error: Mapping[str, Any], text: str) -> int:
    """The server had accepted the request, so an error that says nothing else is its own failure."""
    for key in ("code", "status_code", "status"):
        if re.fullmatch(r"[45][0-9][0-9]", str(error.get(key))):
            return int(error[key])
    return next((status for status, pattern in _STATUS_BY_TYPE.items() if pattern.search(text)), 500)


def _error_in(body: Any) -> Mapping[str, Any]:
    first = body[0] if isinstance(body, list) and body else body
    error = first.get("error") or first if isinstance(first, dict) else first
    return error if isinstance(error, dict) else {"message": error}


def _searched(body: Any) -> str:
    """The error without the model's own text, which could hold any of the words that are looked for."""
    error = {key: value for key, value in _error_in(body).items() if key != "failed_generation"}
    return json.dumps(error, default=str)[:MAX_SEARCHED_CHARS]


def _message(error: Mapping[str, Any]) -> str:
    message = error.get("message") or error.get("detail") or ("no reason" if "message" in error else error)
    metadata = error.get("metadata")  # OpenRouter puts there what the provider behind it said
    upstream = metadata.get("raw") if isinstance(metadata, dict) else None
    return f"{message}: {upstream}" if upstream else str(message)


def _delay(headers: Mapping[str, str]) -> float | None:
    milliseconds = retry_after(headers.get("retry-after-ms", ""))
    return retry_after(headers.get("retry-after", "")) if milliseconds is None else milliseconds / 1000


def retry_after(header: str) -> float | None:
    try:
        seconds = float(header)
    except ValueError:
        try:
            seconds = (parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds()
        except (ValueError, TypeError):
            return None
    return max(0.0, seconds) if math.isfinite(seconds) else None
