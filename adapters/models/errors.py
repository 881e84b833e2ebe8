"""Translates a model provider's error into what the caller does next: retry, shorten the request, or ask a person."""

import json
import math
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

from common.text import one_line
from contracts.errors import ContextOverflow, ForgeError, NeedsPerson, TransientError
from contracts.settings.models import ProviderSettings

_NO_CREDIT = re.compile(r"insufficient_quota|credit.balance|spend_limit|billing_error")
_OVERFLOW = re.compile(r"context_length_exceeded|exceed_context_size|prompt is too long|context (length|window)")
_TRANSIENT = re.compile(r"overloaded|server_error|api_error|rate_limit|slow_down|timeout")


def translate_error(
    status: int, body: Any, headers: Mapping[str, str], provider: ProviderSettings | None = None
) -> ForgeError:
    """Status 200 stands for an error that arrived inside a stream."""
    text = json.dumps(body, default=str)
    summary = f"The provider answered {status}: {one_line(_message(body), 400)}".rstrip(". ") + "."
    if status == 402 or _NO_CREDIT.search(text):
        return NeedsPerson("provider", f"{summary} Add credit or raise the account's spending limit, then resume.")
    if status in (401, 403):
        variable = (provider.key_variable if provider else None) or "a variable that provider.api_key_env names"
        return NeedsPerson("provider", f"{summary} Export a key that may use this model in {variable}, then resume.")
    if status == 413 or (status in (200, 400) and _OVERFLOW.search(text)):
        return ContextOverflow(one_line(_message(body), 200))
    if status in (408, 409, 429) or status >= 500 or (status == 200 and _TRANSIENT.search(text)):
        return TransientError(summary, retry_after(headers.get("retry-after", "")))
    return NeedsPerson("provider", f"{summary} Check the provider's settings and the model's name, then resume.")


def _message(body: Any) -> str:
    error = body.get("error", body) if isinstance(body, dict) else body
    return str(error.get("message", error) if isinstance(error, dict) else error or "no reason")


def retry_after(header: str) -> float | None:
    try:
        seconds = float(header)
    except ValueError:
        try:
            seconds = (parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds()
        except (ValueError, TypeError):
            return None
    return max(0.0, seconds) if math.isfinite(seconds) else None
