"""Sending one streamed request, once, and translating its errors.

The makers' SDKs would add only the headers below, and take a second to import. This is their HTTP client without them.
"""

import asyncio
import json
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Protocol

from pydantic_core import to_json

from adapters.models.faults import classify
from contracts.conversation import Message, ModelRequest
from contracts.errors import NeedsPerson, TransientError
from contracts.settings import ProviderSettings
from contracts.text import Redactor

if TYPE_CHECKING:
    from httpx2 import AsyncClient, Response

Json = dict[str, Any]

MAX_STREAM_EVENTS = 2_000_000
MAX_EVENT_BYTES = 64_000_000  # one event can hold the whole reply


class Dialect(Protocol):
    def address(self, base_url: str | None) -> str: ...

    @property
    def headers(self) -> Sequence[tuple[str, str]]: ...

    def body(self, request: ModelRequest, provider: ProviderSettings) -> Json: ...

    async def assemble(self, events: AsyncIterator[Json]) -> Json | None:
        """The reply as it would have come unstreamed, or None if the stream broke off."""

    def parse(self, reply: Json) -> Message: ...


class OpenAIDialect:
    path: str
    headers = ()

    def address(self, base_url: str | None) -> str:
        return (base_url or "https://api.openai.com/v1").rstrip("/") + self.path


class HostedModel:
    def __init__(self, dialect: Dialect, provider: ProviderSettings, key: str | None) -> None:
        self._dialect, self._provider, self._address = dialect, provider, dialect.address(provider.base_url)
        self._headers = [
            ("authorization", f"Bearer {key or 'none'}"),
            ("content-type", "application/json"),
            *dialect.headers,
        ]
        self._redact = Redactor([key] if key else [])
        self._client: AsyncClient | None = None

    async def reply(self, request: ModelRequest) -> Message:
        import httpx2

        limits = httpx2.Limits(max_connections=None)
        self._client = self._client or httpx2.AsyncClient(timeout=httpx2.Timeout(None, connect=20), limits=limits)
        body, where = to_json(self._dialect.body(request, self._provider)), self._address
        try:
            async with (
                asyncio.timeout(self._provider.timeout_ms / 1000),
                self._client.stream("POST", where, content=body, headers=self._headers) as response,
            ):
                reply = await self._read(response)
            if reply is None:
                raise TransientError(f"The reply from {where} broke off.")
            return self._dialect.parse(Redactor([]).json(reply))  # type: ignore[arg-type]
        except TimeoutError:
            raise TransientError(f"{where} gave no whole reply within provider.timeout_ms.") from None
        except httpx2.RequestError as error:
            raise TransientError(
                f"{where} cannot be reached: {self._redact(str(error) or type(error).__name__)}."
            ) from None
        except (LookupError, TypeError, AttributeError, ValueError, httpx2.InvalidURL) as error:
            message = (
                f"The reply from {where} is not in the format of kind '{self._provider.kind}' ({type(error).__name__})."
            )
            raise NeedsPerson("provider", f"{message} Check provider.kind and base_url, then resume.") from None

    async def close(self) -> None:
        if self._client is not None:
            await self._client.aclose()
            self._client = None

    async def _read(self, response: "Response") -> Json | None:
        if not response.is_success:  # a redirect too, which could take the key to another host
            said = (await response.aread()).decode(errors="replace")
            with suppress(ValueError):
                said = json.loads(said)
            raise classify(response.status_code, self._redact.json(said), response.headers, self._provider)
        if "event-stream" in response.headers.get("content-type", ""):
            return await self._dialect.assemble(self._events(response))
        return self._unless_an_error(json.loads(await response.aread()))  # some servers ignore `stream`

    async def _events(self, response: "Response") -> AsyncIterator[Json]:
        from httpx2 import EventSource

        count = 0
        async for event in EventSource(response, MAX_EVENT_BYTES):
            count += 1
            if count > MAX_STREAM_EVENTS:
                raise TransientError("The reply did not end.")
            if event.data and event.data != "[DONE]" and event.event != "ping":
                yield self._unless_an_error(json.loads(event.data))

    def _unless_an_error(self, said: Json) -> Json:
        if said.get("error") or said.get("type") == "error":
            raise classify(200, self._redact.json(said), {}, self._provider)
        return said
