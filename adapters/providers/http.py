"""The HTTP client for one tracker or code host. It never retries. The class of its error says whether a caller may."""

import asyncio
import json
import os
import ssl
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any, NamedTuple

import httpx
from cachetools import LRUCache

from adapters.headers import retry_after, seconds_until
from adapters.network import network_remedy
from common.text import decode_output, one_line, storable_json
from contracts.errors import NoConnection, ProviderRefusal, TransientError, UnknownOutcome
from contracts.settings.projects import ConnectionSettings

MAX_REPLY_BYTES = 30_000_000
MAX_PAGES = 200
MAX_CACHED_BYTES = 20_000_000
MAX_CACHED_REPLIES = 2000
RATE_LIMIT_SECONDS = 60  # when the provider does not say

_ERROR_FIELDS = ("message", "errorMessages", "errors", "error", "error_description")  # a success can have the first
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.ProxyError)


class HttpResponse(NamedTuple):
    url: str  # that was asked for
    status: int
    headers: httpx.Headers
    content: bytes
    next_page: str | None


@contextmanager
def unless_status(*statuses: int) -> Iterator[None]:
    """Leaves the block quietly if the provider refuses with one of these statuses."""
    try:
        yield
    except ProviderRefusal as refusal:
        if refusal.status not in statuses:
            raise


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
        self.name = name
        self.root = root
        self._authorization = authorization
        self._timeout = settings.timeout_ms / 1000
        if settings.write_interval_ms is not None:
            write_interval_ms = settings.write_interval_ms
        self._interval = write_interval_ms / 1000
        common = {"Accept": "application/json", "User-Agent": "forge-workflow", **(headers or {})}
        try:
            self._client = httpx.AsyncClient(headers=common, timeout=self._timeout, verify=_tls())
        except (OSError, ImportError, ValueError, httpx.InvalidURL) as error:
            raise NoConnection(error) from None
        self._cache: LRUCache[str, HttpResponse] = LRUCache(MAX_CACHED_BYTES, _cached_bytes)
        self._limited_until = 0.0
        self._next_write_at = 0.0
        self._skew = timedelta()

    def now(self) -> datetime:
        """The time on the provider's clock, going by the Date header of its last response."""
        return datetime.now(UTC) + self._skew

    async def get(self, path: str, **query: Any) -> Any:
        return self.decode(await self.request("GET", path, query=query))

    async def find(self, path: str, **query: Any) -> Any:
        """As `get`, but None if it is not there."""
        with unless_status(404):
            return await self.get(path, **query)
        return None

    async def write(self, method: str, path: str, body: object = None) -> Any:
        return self.decode(await self.request(method, path, body=body), UnknownOutcome)

    async def delete(self, path: str) -> None:
        with unless_status(404):
            await self.request("DELETE", path)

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
        is_read: bool = False,
    ) -> HttpResponse:
        """`is_read` marks a POST that changes nothing, such as a GraphQL query."""
        is_read = is_read or method == "GET"
        await self._respect_rate_limits(writes=not is_read and authorization is None)
        url = self.root + path if path.startswith("/") else path
        # The JSON is ASCII, because Gitea damages a multi-byte character that arrives split between two reads.
        content = None if body is None else json.dumps(body)
        headers = {"Content-Type": "application/json"} if content else {}
        request = self._client.build_request(method, url, params=query or None, content=content, headers=headers)
        if authorization is None:
            authorization = await self._authorization()
        if authorization:
            request.headers["Authorization"] = authorization
        cached = self._cache.get(str(request.url)) if method == "GET" else None
        if cached:
            request.headers["If-None-Match"] = cached.headers["etag"]
        what = f"{method} {request.url.path}"
        uncertain_error = TransientError if is_read else UnknownOutcome
        try:
            async with asyncio.timeout(3 * self._timeout):
                reply = await self._exchange(request, tail_bytes)
        except (httpx.RequestError, TimeoutError) as error:
            cause = one_line(str(error), 200).rstrip(".") or type(error).__name__
            if isinstance(error, _NEVER_SENT) and (remedy := network_remedy(error)):
                raise ProviderRefusal(f"{self.name} cannot be reached: {cause}. {remedy}.") from None
            kind = TransientError if isinstance(error, _NEVER_SENT) else uncertain_error
            raise kind(f"{self.name} did not answer {what}: {cause}.") from None
        if cached and reply.status == 304:
            return cached
        if reply.status >= (400 if tail_bytes else 300):
            raise self._error_for(what, reply, uncertain_error)
        if method == "GET" and "etag" in reply.headers and not tail_bytes and len(reply.content) <= MAX_CACHED_BYTES:
            self._cache[reply.url] = reply
        return reply

    def decode(self, reply: HttpResponse, error_type: type[TransientError] = TransientError) -> Any:
        """The reply's JSON. One that holds nothing but an error is a failure, whatever its status."""
        found = self.parse(reply, error_type)
        if isinstance(found, dict) and found.keys() <= set(_ERROR_FIELDS) and any(map(found.get, _ERROR_FIELDS[1:])):
            reason = one_line(_message(json.dumps(found)), 300).rstrip(".")
            raise error_type(
                f"{self.name} answered {reply.status} with an error: {reason}. "
                "If that goes on, check its base_url and any gateway in front of it."
            )
        return found

    def parse(self, reply: HttpResponse, error_type: type[TransientError] = TransientError) -> Any:
        """The reply's JSON, for an adapter that reads the errors in it itself."""
        try:
            return storable_json(json.loads(reply.content)) if reply.content else None
        except (ValueError, RecursionError):
            raise error_type(f"{self.name} answered with something that is not JSON. Check its base_url.") from None

    def forget(self, reply: HttpResponse) -> None:
        """The next request for it will not be conditional."""
        self._cache.pop(reply.url, None)

    def rate_limited(self, summary: str, wait_seconds: float | None) -> TransientError:
        """Returns the error to raise. No request is sent until the wait is over."""
        wait = min(RATE_LIMIT_SECONDS if wait_seconds is None else wait_seconds, 3600)
        self._limited_until = time.monotonic() + wait
        return TransientError(summary, wait)

    def too_long(self, path: str) -> ProviderRefusal:
        return ProviderRefusal(f"{self.name} has over {MAX_PAGES} pages at {path}, which is more than Forge reads.")

    async def close(self) -> None:
        await self._client.aclose()

    async def _exchange(self, request: httpx.Request, tail_bytes: int | None) -> HttpResponse:
        response = await self._client.send(request, stream=True)
        content = bytearray()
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
        if (ahead := seconds_until(response.headers.get("date", ""))) is not None:
            self._skew = timedelta(seconds=ahead)
        return HttpResponse(
            str(request.url),
            response.status_code,
            response.headers,
            bytes(content),
            response.links.get("next", {}).get("url"),
        )

    async def _respect_rate_limits(self, *, writes: bool) -> None:
        now = time.monotonic()
        if self._limited_until > now:
            raise TransientError(f"{self.name} has limited Forge's rate.", self._limited_until - now)
        if writes and self._interval:
            turn = max(now, self._next_write_at)
            self._next_write_at = turn + self._interval
            await asyncio.sleep(turn - now)

    def _error_for(self, what: str, reply: HttpResponse, uncertain_error: type[TransientError]) -> Exception:
        """A provider whose statuses mean something else overrides this."""
        status = reply.status
        text = decode_output(reply.content[:4000])
        summary = (
            f"{self.name} answered {what} with {status}: {one_line(_message(text), 300).rstrip('.') or 'no reason'}."
        )
        wait = retry_after(reply.headers.get("retry-after", ""))
        is_exhausted = reply.headers.get("x-ratelimit-remaining") == "0"
        if status == 429 or (status == 403 and (wait is not None or is_exhausted or "rate limit" in text.lower())):
            reset = reply.headers.get("x-ratelimit-reset", "")
            if wait is None and is_exhausted and reset.isdecimal():
                wait = max(1, int(reset) - self.now().timestamp())
            return self.rate_limited(summary, wait)
        if status >= 500 or status == 408:
            return uncertain_error(summary, wait)
        remedy = _REMEDIES[301] if status < 400 else _REMEDIES.get(status, "")
        return ProviderRefusal(f"{summary} {remedy}".strip(), status)


def _cached_bytes(reply: HttpResponse) -> int:
    """A small reply counts for more than its size, which limits their number."""
    return max(len(reply.content), MAX_CACHED_BYTES // MAX_CACHED_REPLIES)


_REMEDIES = {
    301: "It has moved: correct base_url, or the repository's name.",
    401: "The token is wrong or has expired: replace it.",
    403: "Give Forge's account, and its token, the right to do this.",
    404: "It is not there, or Forge's account may not see it.",
}


def _message(text: str) -> str:
    with suppress(ValueError, AttributeError, RecursionError):
        body = json.loads(text)
        parts = (body.get(key) for key in _ERROR_FIELDS)
        return " ".join(part if isinstance(part, str) else json.dumps(part) for part in parts if part)
    return text


def _tls() -> ssl.SSLContext:
    return _tls_trusting(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


@cache
def _tls_trusting(bundle: str | None, folder: str | None) -> ssl.SSLContext:
    """Reading certificates is slow, so clients share a context. The arguments are only the cache's key."""
    return httpx.create_ssl_context()
