"""Reading a webhook: whether it is signed, and what it says may have changed."""

import hashlib
import hmac
import json
import re
from collections.abc import Mapping
from typing import Any

from common.text import one_line
from contracts.errors import BadInput
from contracts.tickets.observations import InboxItem
from contracts.tickets.providers import Hint, scope_of

_SIGNATURE = {"gitea": "x-gitea-signature", "github": "x-hub-signature-256", "jira": "x-hub-signature"}
_DELIVERY = {"gitea": "x-gitea-delivery", "github": "x-github-delivery", "jira": "x-atlassian-webhook-identifier"}
_TICKET_EVENTS = ("issues", "issue_comment")
_COMMIT_EVENTS = ("status", "check_run", "check_suite")


def is_signed(kind: str, secret: str, headers: Mapping[str, str], body: bytes) -> bool:
    expected = hmac.new(secret.encode(errors="surrogateescape"), body, hashlib.sha256).hexdigest()
    return hmac.compare_digest(headers.get(_SIGNATURE[kind], "").removeprefix("sha256=").encode(), expected.encode())


def delivery_of(connection: str, kind: str, headers: Mapping[str, str], body: bytes) -> InboxItem:
    try:
        payload = json.loads(body)
        if not isinstance(payload, dict):
            raise TypeError
        event = payload["webhookEvent"] if kind == "jira" else headers[f"x-{kind}-event"]
        hint = _of_jira(event, payload) if kind == "jira" else _of_issues(event, payload)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise BadInput(f"This is not a {kind} webhook in JSON. Set its content type to application/json.") from None
    source = one_line(f"webhook {event} {headers.get(_DELIVERY[kind], '')}", 120)
    return InboxItem(connection=connection, source=source, hint=hint)


def _of_issues(event: str, payload: Any) -> Hint | None:
    if not (event in (*_TICKET_EVENTS, *_COMMIT_EVENTS) or event.startswith("pull_request")):
        return None
    scope = _matching(r"[\w.-]{1,100}/[\w.-]{1,100}", payload["repository"]["full_name"])
    if event in _COMMIT_EVENTS:
        commit = payload["sha"] if event == "status" else payload[event]["head_sha"]
        return Hint(kind="commit", scope=scope, key=_matching("[0-9a-f]{40,64}", commit))
    subject = payload.get("issue") or payload["pull_request"]
    is_ticket = "issue" in payload and not subject.get("pull_request")
    return Hint(
        kind="ticket" if is_ticket else "pull",
        scope=scope,
        key=f"{scope}#{_matching('[0-9]{1,12}', str(subject['number']))}",
    )


def _of_jira(event: str, payload: Any) -> Hint | None:
    if not event.startswith(("jira:issue_", "comment_")) or "issue" not in payload:
        return None
    key = _matching(r"\w{1,100}-\d{1,12}", payload["issue"]["key"])
    return Hint(kind="ticket", scope=scope_of(key), key=key)


def _matching(pattern: str, text: str) -> str:
    if not re.fullmatch(pattern, text, re.ASCII):
        raise ValueError(text)
    return text
