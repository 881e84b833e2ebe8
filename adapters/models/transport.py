"""Connects to a model's server and sends one streamed request, without retries. `reader.py` reads the reply.

A maker or a gateway is reached with a plain HTTP client, because the makers' SDKs take a second to import. A cloud is
reached through them, in `clouds.py`, because they sign requests and refresh tokens.
"""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import TYPE_CHECKING, Protocol

import msgspec

from adapters.models.clouds import CloudEndpoint
from adapters.models.connection import connection_error, http_client
from adapters.models.reader import Dialect, Json, ReplyReader
from common.text import Redactor
from contracts.conversation import ModelRequest, Reply
from contracts.errors import NeedsPerson, TransientError
from contracts.settings import origin_of
from contracts.settings.models import ProviderSettings

if TYPE_CHECKING:
    from httpx2 import AsyncClient, Response


class Endpoint(Protocol):
    @property
    def address(self) -> str:
        """For messages."""

    def post(self, body: Json, headers: Mapping[str, str] = {}) -> AbstractAsyncContextManager["Response"]:
        """Gives the response whatever its status. A failure to connect is raised as the HTTP client's error."""

    async def close(self) -> None: ...


def hosted_model(dialect: Dialect, provider: ProviderSettings, environment: Mapping[str, str]) -> "HostedModel":
    endpoint = endpoint_of(dialect, provider, environment)
    return HostedModel(dialect, provider, endpoint, redactor_of(provider, environment))


def endpoint_of(dialect: Dialect, provider: ProviderSettings, environment: Mapping[str, str]) -> Endpoint:
    key = _secret(provider.key_variable, "api_key_env", environment) if provider.key_variable else None
    secret_headers = {name: _secret(each, "headers_env", environment) for name, each in provider.headers_env.items()}
    headers = _merged_headers(dict(dialect.headers), provider.headers, secret_headers)
    if provider.cloud:
        return CloudEndpoint(provider, provider.cloud, dialect.address("/"), key, headers)
    bearer = {} if provider.has_credential_header and not key else {"authorization": f"Bearer {key or 'none'}"}
    return HttpEndpoint(dialect.address(provider.base_url), bearer | headers)


def redactor_of(provider: ProviderSettings, environment: Mapping[str, str]) -> Redactor:
    return Redactor(environment.get(variable, "").strip() for variable in provider.secret_variables)


class HostedModel:
    def __init__(self, dialect: Dialect, provider: ProviderSettings, endpoint: Endpoint, redact: Redactor) -> None:
        self._dialect = dialect
        self._provider = provider
        self._endpoint = endpoint
        self._redact = redact
        self._reader = ReplyReader(dialect, provider, redact)
        self._has_answered = False

    async def reply(self, request: ModelRequest) -> Reply:
        import httpx2

        endpoint = self._endpoint
        body = self._dialect.body(request, self._provider)
        try:
            async with asyncio.timeout(self._provider.timeout_ms / 1000), endpoint.post(body) as response:
                self._has_answered = True
                return await self._reader.read(response, request)
        except TimeoutError:
            raise TransientError(f"{endpoint.address} gave no whole reply within provider.timeout_ms.") from None
        except httpx2.RequestError as error:
            raise connection_error(error, endpoint.address, self._redact, has_answered=self._has_answered) from None
        except httpx2.InvalidURL:
            address_setting = origin_of(self._provider).address_setting
            raise NeedsPerson("provider", f"{endpoint.address} is not an address. Check {address_setting}.") from None

    async def close(self) -> None:
        await self._endpoint.close()


class HttpEndpoint:
    def __init__(self, address: str, headers: Mapping[str, str]) -> None:
        self.address = address
        self._headers = {"content-type": "application/json", **headers}
        self._client: AsyncClient | None = None

    @asynccontextmanager
    async def post(self, body: Json, headers: Mapping[str, str] = {}) -> AsyncIterator["Response"]:
        self._client = self._client or http_client(needs_tls=not self.address.startswith("http://"))
        merged = _merged_headers(self._headers, headers)
        content = msgspec.json.encode(body)  # every request holds the whole conversation, so speed matters
        async with self._client.stream("POST", self.address, content=content, headers=merged) as response:
            yield response

    async def close(self) -> None:
        if self._client is not None:
            await self._client.aclose()
            self._client = None


def _merged_headers(*layers: Mapping[str, str]) -> dict[str, str]:
    """A later layer replaces an earlier one's header, but the operator's betas join those that Forge needs."""
    merged: dict[str, str] = {}
    for layer in layers:
        for given_name, value in layer.items():
            name = given_name.lower()
            merged[name] = f"{merged[name]},{value}" if name == "anthropic-beta" and name in merged else value
    return merged


def _secret(variable: str, setting: str, environment: Mapping[str, str]) -> str:
    value = environment.get(variable, "").strip()
    if not value:
        # The operator may have written the key itself in place of its variable's name, and that must not be shown.
        name = variable if variable.isupper() else f"that provider.{setting} names"
        raise NeedsPerson("provider", f"The environment variable {name} is not set. Export the model's key in it.")
    if not (value.isascii() and value.isprintable()):
        raise NeedsPerson("provider", f"{variable} holds characters that no key has. Export the key again.")
    return value
