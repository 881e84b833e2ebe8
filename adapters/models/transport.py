"""Sending one streamed request through a maker's SDK, with its retries off and its errors translated."""

import asyncio
import importlib
import json
from collections.abc import AsyncIterator
from typing import Any, Protocol

from pydantic_core import to_json

from adapters.models.faults import classify
from contracts.conversation import Message, ModelRequest
from contracts.errors import NeedsPerson, TransientError
from contracts.settings import ProviderSettings
from contracts.text import Redactor

Json = dict[str, Any]

MAX_STREAM_EVENTS = 2_000_000
_SDKS = {
    "openai": ("AsyncOpenAI", "https://api.openai.com/v1"),
    "anthropic": ("AsyncAnthropic", "https://api.anthropic.com"),
}


class Dialect(Protocol):
    sdk: str
    path: str

    def body(self, request: ModelRequest, provider: ProviderSettings) -> Json: ...

    async def assemble(self, events: AsyncIterator[Json]) -> Json | None:
        """The reply as it would have come unstreamed, or None if the stream broke off."""

    def parse(self, reply: Json) -> Message: ...


class HostedModel:
    def __init__(self, dialect: Dialect, provider: ProviderSettings, key: str | None) -> None:
        self._dialect, self._provider, self._key = dialect, provider, key
        self._redact = Redactor([key] if key else [])
        self._sdk: Any = None
        self._client: Any = None

    async def reply(self, request: ModelRequest) -> Message:
        if self._client is None:
            await asyncio.to_thread(self._connect)  # an SDK takes seconds to import
        import httpx2

        body, where = self._dialect.body(request, self._provider), self._client.base_url
        try:
            async with asyncio.timeout(self._provider.timeout_ms / 1000):
                reply = await self._exchange(body)
            if reply is None:
                raise TransientError(f"The reply from {where} broke off.")
            return self._dialect.parse(Redactor([]).json(reply))  # type: ignore[arg-type]
        except TimeoutError:
            raise TransientError(f"{where} gave no whole reply within provider.timeout_ms.") from None
        except (self._sdk.APIConnectionError, httpx2.TransportError) as error:
            cause = self._redact(str(error.__cause__ or error))
            raise TransientError(f"{where} cannot be reached: {cause}.") from None
        except self._sdk.APIError as error:
            response = getattr(error, "response", None)
            status, headers = (response.status_code, response.headers) if response is not None else (200, {})
            raise classify(status, self._redact.json(error.body), headers, self._provider) from None
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            message = (
                f"The reply from {where} is not in the format of kind '{self._provider.kind}' ({type(error).__name__})."
            )
            raise NeedsPerson("provider", f"{message} Check provider.kind and base_url, then resume.") from None

    async def close(self) -> None:
        if self._client is not None:
            await self._client.close()

    def _connect(self) -> None:
        self._sdk = importlib.import_module(self._dialect.sdk)
        name, default_url = _SDKS[self._dialect.sdk]
        # Both are always given, or the SDK would send the key in its own variable to whatever address is set.
        key, url = self._key or "none", self._provider.base_url or default_url
        if self._dialect.sdk == "anthropic":
            url = url.rstrip("/").removesuffix("/v1")
        timeout = self._sdk.Timeout(None, connect=20)
        self._client = getattr(self._sdk, name)(api_key=key, base_url=url, max_retries=0, timeout=timeout)

    async def _exchange(self, body: Json) -> Json | None:
        # Plain JSON in and out: the SDKs' typed layers cost more than the rest of a turn on a long conversation.
        stream = await self._client.post(
            self._dialect.path,
            content=to_json(body),
            cast_to=object,
            stream=True,
            stream_cls=self._sdk.AsyncStream[object],
        )
        async with stream:
            if "event-stream" in stream.response.headers.get("content-type", ""):
                return await self._dialect.assemble(_bounded(stream))
            reply: Json = json.loads(await stream.response.aread())  # some servers ignore `stream`
        if reply.get("error"):
            raise classify(200, self._redact.json(reply), {}, self._provider)
        return reply


async def _bounded(events: AsyncIterator[Json]) -> AsyncIterator[Json]:
    count = 0
    async for event in events:
        count += 1
        if count > MAX_STREAM_EVENTS:
            raise TransientError("The reply did not end.")
        yield event
