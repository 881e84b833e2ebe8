"""One provider's HTTP API. It never retries: it turns every failure into the error that says what may be done next."""

import asyncio
import json
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

import httpx

from adapters.models.faults import retry_after
from common.text import decode_output, one_line, storable_json
from contracts.errors import NoConnection, ProviderRefusal, TransientError, UnknownOutcome
from contracts.settings.projects import ConnectionSettings

MAX_REPLY_BYTES = 30_000_000
MAX_PAGES = 200
MAX_CACHED_BYTES = 20_000_000
RATE_LIMIT_SECONDS = 60  # when the provider does not say

_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)


class Reply(NamedTuple):
    status: int
    headers: httpx.Headers
    content: bytes
    next_page: str | None


class Api:
    def __init__(
        self,
        name: str,
        settings: ConnectionSettings,
        root: str,
        authorization: Callable[[], Awaitable[str]],
        *,
        headers: Mapping[str, str] | None = None,
        write_interval_ms: int = 0,
    ) -> None:
        self.name, self.root, self._authorization = name, root, authorization
        self._timeout = settings.timeout_ms / 1000
        self._interval = (
            write_interval_ms if settings.write_interval_ms is None else settings.write_interval_ms
        ) / 1000
        common = {"Accept": "application/json", "User-Agent": "forge-workflow", **(headers or {})}
        try:
            self._client = httpx.AsyncClient(headers=common, timeout=self._timeout)
        except (OSError, ImportError, ValueError, httpx.InvalidURL) as error:
            raise NoConnection(error) from None
        self._cache: OrderedDict[str, Reply] = OrderedDict()
        self._quiet_until = self._next_write_at = 0.0
        self._skew = timedelta()

    def now(self) -> datetime:
        """By the provider's clock, as its last reply showed it."""
        return datetime.now(UTC) + self._skew

    async def get(self, path: str, **query: Any) -> Any:
        return self.decode(await self.request("GET", path, query=query))

    async def write(self, method: str, path: str, body: object = None) -> Any:
        return self.decode(await self.request(method, path, body=body), UnknownOutcome)

    async def delete(self, path: str) -> None:
        try:
            await self.request("DELETE", path)
        except ProviderRefusal as refusal:
            if refusal.status != 404:
                raise

    async def tail(self, url: str, max_bytes: int) -> bytes:
        """The end of a file. It may be on another host, which is sent no credential."""
        reply = await self.request("GET", url, tail_bytes=max_bytes)
        if elsewhere := reply.headers.get("location"):
            reply = await self.request("GET", elsewhere, tail_bytes=max_bytes, authorization="")
        return reply.content

    async def request(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, Any] | None = None,
        body: object = None,
        tail_bytes: int | None = None,
        authorization: str | None = None,
    ) -> Reply:
        await self._wait_our_turn(writes=method != "GET" and authorization is None)
        url = self.root + path if path.startswith("/") else path
        request = self._client.build_request(method, url, params=query or None, json=body)
        if credential := await self._authorization() if authorization is None else authorization:
            request.headers["Authorization"] = credential
        cached = self._cache.get(str(request.url)) if method == "GET" else None
        if cached:
            request.headers["If-None-Match"] = cached.headers["etag"]
        what = f"{method} {request.url.path}"
        doubt = TransientError if method == "GET" else UnknownOutcome
        try:
            async with asyncio.timeout(3 * self._timeout):
                reply = await self._exchange(request, tail_bytes)
        except (httpx.RequestError, TimeoutError) as error:
            cause = one_line(str(error), 200).rstrip(".") or type(error).__name__
            kind = TransientError if isinstance(error, _NEVER_SENT) else doubt
            raise kind(f"{self.name} did not answer {what}: {cause}.") from None
        if cached and reply.status == 304:
            return cached
        if reply.status >= (400 if tail_bytes else 300):
            raise self._fault(what, reply, doubt)
        if method == "GET" and "etag" in reply.headers and not tail_bytes:
            self._remember(str(request.url), reply)
        return reply

    def decode(self, reply: Reply, fault: type[TransientError] = TransientError) -> Any:
        try:
            return storable_json(json.loads(reply.content)) if reply.content else None
        except (ValueError, RecursionError):
            raise fault(f"{self.name} answered with something that is not JSON. Check its base_url.") from None

    def too_long(self, path: str) -> ProviderRefusal:
        return ProviderRefusal(f"{self.name} has over {MAX_PAGES} pages at {path}, which is more than Forge reads.")

    async def close(self) -> None:
        await self._client.aclose()

    async def _exchange(self, request: httpx.Request, tail_bytes: int | None) -> Reply:
        response, content = await self._client.send(request, stream=True), bytearray()
        try:
            async for chunk in response.aiter_bytes():
                content += chunk
                if tail_bytes:
                    del content[:-tail_bytes]
                elif len(content) > MAX_REPLY_BYTES:
                    raise ProviderRefusal(
                        f"{self.name} answered {request.url.path} with over {MAX_REPLY_BYTES:,} bytes."
                    )
        finally:
            await response.aclose()
        with suppress(KeyError, ValueError, TypeError):
            self._skew = parsedate_to_datetime(response.headers["date"]) - datetime.now(UTC)
        return Reply(response.status_code, response.headers, bytes(content), response.links.get("next", {}).get("url"))

    async def _wait_our_turn(self, *, writes: bool) -> None:
        now = time.monotonic()
        if self._quiet_until > now:
            raise TransientError(f"{self.name} has limited Forge's rate.", self._quiet_until - now)
        if writes and self._interval:
            turn = max(now, self._next_write_at)
            self._next_write_at = turn + self._interval
            await asyncio.sleep(turn - now)

    def _fault(self, what: str, reply: Reply, doubt: type[TransientError]) -> Exception:
        status, text = reply.status, decode_output(reply.content[:4000])
        said = f"{self.name} answered {what} with {status}: {one_line(_message(text), 300).rstrip('.') or 'no reason'}."
        wait = retry_after(reply.headers.get("retry-after", ""))
        spent = reply.headers.get("x-ratelimit-remaining") == "0"
        if status == 429 or (status == 403 and (wait is not None or spent or "rate limit" in text.lower())):
            reset = reply.headers.get("x-ratelimit-reset", "")
            if wait is None and spent and reset.isdecimal():
                wait = max(1, int(reset) - self.now().timestamp())
            wait = min(RATE_LIMIT_SECONDS if wait is None else wait, 3600)
            self._quiet_until = time.monotonic() + wait
            return TransientError(said, wait)
        if status >= 500 or status == 408:
            return doubt(said, wait)
        return ProviderRefusal(
            f"{said} {_REMEDIES.get(status, _REMEDIES[301] if status < 400 else '')}".strip(), status
        )

    def _remember(self, url: str, reply: Reply) -> None:
        self._cache.pop(url, None)
        self._cache[url] = reply
        while len(self._cache) > 2000 or sum(len(each.content) for each in self._cache.values()) > MAX_CACHED_BYTES:
            self._cache.popitem(last=False)


_REMEDIES = {
    301: "It has moved: correct base_url, or the repository's name.",
    401: "The token is wrong or has expired: replace it.",
    403: "Give Forge's account, and its token, the right to do this.",
    404: "It is not there, or Forge's account may not see it.",
}


def _message(text: str) -> str:
    with suppress(ValueError, AttributeError):
        body = json.loads(text)
        parts = (body.get(key) for key in ("message", "errorMessages", "errors"))
        return " ".join(part if isinstance(part, str) else json.dumps(part) for part in parts if part)
    return text
