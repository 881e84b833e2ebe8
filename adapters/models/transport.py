"""Sends one streamed request, without retries, and translates its errors.

It uses the HTTP client that the providers' SDKs use. The SDKs themselves take a second to import, and add only types
and retries, which Forge already has.
"""

import asyncio
import json
import socket
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Protocol

from pydantic_core import to_json

from adapters.models.errors import translate_error
from common.text import Redactor, storable_json
from contracts.conversation import ModelRequest
from contracts.errors import NeedsPerson, NoConnection, TransientError
from contracts.settings.models import ProviderSettings

if TYPE_CHECKING:
    from httpx2 import AsyncClient, Response, ServerSentEvent
from contracts.conversation import Reply

Json = dict[str, Any]

MAX_STREAM_EVENTS = 2_000_000
MAX_EVENT_BYTES = 64_000_000  # one event can hold the whole reply
DRAIN_SECONDS = 0.5
_KEEP_ALIVE = {"TCP_KEEPIDLE": 60, "TCP_KEEPINTVL": 20, "TCP_KEEPCNT": 5}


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


class HostedModel:
    def __init__(self, dialect: Dialect, provider: ProviderSettings, key: str | None) -> None:
        self._dialect = dialect
        self._provider = provider
        self._address = dialect.address(provider.base_url)
        self._headers = [
            ("authorization", f"Bearer {key or 'none'}"),
            ("content-type", "application/json"),
            *dialect.headers,
        ]
        self._redact = Redactor([key] if key else [])
        self._client: AsyncClient | None = None

    async def reply(self, request: ModelRequest) -> Reply:
        import httpx2

        self._client = self._client or _http_client()
        address = self._address
        body = to_json(self._dialect.body(request, self._provider))
        options = {"trace": _keep_alive}
        try:
            async with (
                asyncio.timeout(self._provider.timeout_ms / 1000),
                self._client.stream(
                    "POST", address, content=body, headers=self._headers, extensions=options
                ) as response,
            ):
                reply = await self._read(response)
            if reply is None:
                raise TransientError(f"The reply from {address} broke off.")
            return self._dialect.parse(storable_json(reply))  # type: ignore[arg-type]
        except TimeoutError:
            raise TransientError(f"{address} gave no whole reply within provider.timeout_ms.") from None
        except httpx2.RequestError as error:
            raise TransientError(
                f"{address} cannot be reached: {self._redact(str(error) or type(error).__name__)}."
            ) from None
        except (LookupError, TypeError, AttributeError, ValueError, httpx2.InvalidURL) as error:
            cause = type(error).__name__
            message = f"The reply from {address} is not in the format of kind '{self._provider.kind}' ({cause})."
            raise NeedsPerson("provider", f"{message} Check provider.kind and base_url, then resume.") from None

    async def close(self) -> None:
        if self._client is not None:
            await self._client.aclose()
            self._client = None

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


def api_key(provider: ProviderSettings, environment: Mapping[str, str]) -> str | None:
    variable = provider.key_variable
    if variable is None:
        return None
    key = environment.get(variable, "").strip()
    if not key:
        # The operator may have written the key itself in place of its variable's name, and that must not be shown.
        name = variable if variable.isupper() else "that provider.api_key_env names"
        raise NeedsPerson("provider", f"The environment variable {name} is not set. Export the model's key in it.")
    if not (key.isascii() and key.isprintable()):
        raise NeedsPerson("provider", f"{variable} holds characters that no key has. Export the key again.")
    return key


def _http_client() -> "AsyncClient":
    import httpx2

    try:
        return httpx2.AsyncClient(timeout=httpx2.Timeout(None, connect=20), limits=httpx2.Limits(max_connections=None))
    except (OSError, ImportError, ValueError, httpx2.InvalidURL) as error:
        raise NoConnection(error) from None


async def _keep_alive(event: str, about: dict[str, Any]) -> None:
    """A model may think for minutes in silence, and a NAT would drop the idle connection."""
    if event.endswith("connect_tcp.complete"):
        connection = about["return_value"].get_extra_info("socket")
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _KEEP_ALIVE.items():
            if hasattr(socket, name):
                connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


def _json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text
