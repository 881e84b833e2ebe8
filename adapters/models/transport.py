"""Connects to a model's server and sends one streamed request, without retries. `reader.py` reads the reply.

It uses the HTTP client that the providers' SDKs use. The SDKs themselves take a second to import, and add only types
and retries, which Forge already has.
"""

import asyncio
import socket
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from pydantic_core import to_json

from adapters.models.reader import Dialect, ReplyReader
from common.text import Redactor
from contracts.conversation import ModelRequest, Reply
from contracts.errors import NeedsPerson, NoConnection, TransientError
from contracts.settings.models import ProviderSettings

if TYPE_CHECKING:
    from httpx2 import AsyncClient

_KEEP_ALIVE = {"TCP_KEEPIDLE": 60, "TCP_KEEPINTVL": 20, "TCP_KEEPCNT": 5}


def hosted_model(dialect: Dialect, provider: ProviderSettings, environment: Mapping[str, str]) -> "HostedModel":
    return HostedModel(dialect, provider, api_key(provider, environment))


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
        self._reader = ReplyReader(dialect, provider, self._redact)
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
                return await self._reader.read(response)
        except TimeoutError:
            raise TransientError(f"{address} gave no whole reply within provider.timeout_ms.") from None
        except httpx2.RequestError as error:
            raise TransientError(
                f"{address} cannot be reached: {self._redact(str(error) or type(error).__name__)}."
            ) from None
        except httpx2.InvalidURL:
            raise NeedsPerson("provider", f"{address} is not an address. Check provider.base_url.") from None

    async def close(self) -> None:
        if self._client is not None:
            await self._client.aclose()
            self._client = None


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
