"""Reads a provider's HTTP response as a reply, or raises what its error means."""

import asyncio
import json
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Protocol

from adapters.models.errors import translate_error
from common.text import Redactor, storable_json
from contracts.conversation import ModelRequest, Reply
from contracts.errors import NeedsPerson, TransientError
from contracts.settings.models import ProviderSettings

if TYPE_CHECKING:
    from httpx2 import Response, ServerSentEvent

Json = dict[str, Any]

MAX_STREAM_EVENTS = 2_000_000
MAX_EVENT_BYTES = 64_000_000  # one event can hold the whole reply
DRAIN_SECONDS = 0.5


class Dialect(Protocol):
    """One provider's wire format."""

    def address(self, base_url: str | None) -> str: ...

    @property
    def headers(self) -> Sequence[tuple[str, str]]: ...

    def body(self, request: ModelRequest, provider: ProviderSettings) -> Json: ...

    async def assemble(self, events: AsyncIterator[Json]) -> Json | None:
        """The reply as it would have come unstreamed, or None if the stream broke off."""

    def parse(self, reply: Json) -> Reply: ...


class OpenAIDialect:
    path: str
    headers = ()

    def address(self, base_url: str | None) -> str:
        return (base_url or "https://api.openai.com/v1").rstrip("/") + self.path


class ReplyReader:
    def __init__(self, dialect: Dialect, provider: ProviderSettings, redact: Redactor) -> None:
        self._dialect = dialect
        self._provider = provider
        self._redact = redact

    async def read(self, response: "Response") -> Reply:
        """`response` is open, and its body has not been read."""
        address = response.url
        try:
            reply = await self._read(response)
            if reply is None:
                raise TransientError(f"The reply from {address} broke off.")
            return self._dialect.parse(storable_json(reply))  # type: ignore[arg-type]
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            cause = type(error).__name__
            message = f"The reply from {address} is not in the format of kind '{self._provider.kind}' ({cause})."
            raise NeedsPerson("provider", f"{message} Check provider.kind and base_url, then resume.") from None

    async def _read(self, response: "Response") -> Json | None:
        from httpx2 import EventSource, RequestError

        if not response.is_success:  # a redirect too, which could take the key to another host
            payload = _json_or_text((await response.aread()).decode(errors="replace"))
            payload = f"it has moved to {response.headers['location']}" if response.has_redirect_location else payload
            raise translate_error(response.status_code, self._redact.json(payload), response.headers, self._provider)
        if "event-stream" not in response.headers.get("content-type", ""):  # some servers ignore `stream`
            return self._unless_an_error(json.loads(await response.aread()))
        events = aiter(EventSource(response, MAX_EVENT_BYTES))
        reply = await self._dialect.assemble(self._decoded(events))
        # Reading to the end lets the connection be reused. The reply is complete, so errors here are ignored.
        with suppress(TimeoutError, RequestError):
            async with asyncio.timeout(DRAIN_SECONDS):
                async for _ in events:
                    pass
        return reply

    async def _decoded(self, events: AsyncIterator["ServerSentEvent"]) -> AsyncIterator[Json]:
        from httpx2 import RequestError

        for _ in range(MAX_STREAM_EVENTS):
            event = None
            with suppress(RequestError):  # the dialect knows whether what has come is a whole reply
                event = await anext(events, None)
            if event is None or event.data.startswith("[DONE]"):
                return
            if event.event == "error":
                raise translate_error(200, self._redact.json(_json_or_text(event.data)), {}, self._provider)
            if event.data and event.event != "ping":
                yield self._unless_an_error(json.loads(event.data))
        raise TransientError("The reply did not end.")

    def _unless_an_error(self, payload: Json) -> Json:
        if payload.get("error") or payload.get("type") == "error":
            raise translate_error(200, self._redact.json(payload), {}, self._provider)
        return payload


def _json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text
