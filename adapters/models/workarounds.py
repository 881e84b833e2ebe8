"""Learns from a server's refusals what its requests need. Each wire format has a table of the changes it can make."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from adapters.models import ModelClient
from adapters.models.reader import Json
from contracts.conversation import ModelRequest, Reply
from contracts.errors import RequestRefused

UNSUPPORTED = r"unknown|unrecognized|unsupported|not support|not permitted|not allowed|forbidden|unexpected"


class Workaround(NamedTuple):
    patterns: tuple[str, ...]  # the refusal matches all of them
    change: Callable[[Json], None]  # of a request's body


Workarounds = Mapping[str, Workaround]


class AdaptingModel:
    """Sends a refused request again only with a change that it has not tried, and remembers what worked."""

    def __init__(self, server: ModelClient, workarounds: Workarounds) -> None:
        self._server = server
        self._workarounds = workarounds
        # By model and tools, so that what one role needs does not change another's conversation halfway.
        self._learned: dict[tuple[str, ...], frozenset[str]] = {}

    async def reply(self, request: ModelRequest) -> Reply:
        key = (request.model, *(tool.name for tool in request.tools))
        names = self._learned.get(key, frozenset())
        while True:
            try:
                reply = await self._server.reply(request.model_copy(update={"workarounds": names}))
            except RequestRefused as refusal:
                untried = self._called_for(refusal.error_text) - names
                if not untried:
                    raise
                names |= untried
            else:
                self._learned[key] = names
                return reply

    def _called_for(self, error_text: str) -> set[str]:
        return {
            name
            for name, workaround in self._workarounds.items()
            if all(re.search(pattern, error_text, re.IGNORECASE) for pattern in workaround.patterns)
        }

    async def close(self) -> None:
        await self._server.close()


def apply_workarounds(workarounds: Workarounds, names: frozenset[str], body: Json) -> Json:
    for name, workaround in workarounds.items():
        if name in names:
            workaround.change(body)
    return body


def leave_out(field: str, body: Json) -> None:
    for holder in (body, *body.get("tools", ())):
        holder.pop(field, None)


def optional_fields(*fields: str, remove: Callable[[str, Json], None] = leave_out) -> Workarounds:
    """For fields that a request can do without, if its server does not know them."""
    return {f"no {field}": Workaround((rf"\b{field}\b", UNSUPPORTED), partial(remove, field)) for field in fields}
