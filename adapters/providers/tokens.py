"""A connection's credential. It is fetched for each request, so one that was replaced while a run waited is used."""

import asyncio
import base64
from collections.abc import Mapping
from datetime import datetime, timedelta
from pathlib import Path

from adapters.providers.http import Api
from contracts.errors import ProviderRefusal, TransientError
from contracts.settings.projects import ConnectionSettings

MAX_TOKEN_BYTES = 20_000
RENEW_BEFORE = timedelta(minutes=5)


def read_token(settings: ConnectionSettings, environment: Mapping[str, str]) -> str:
    token = environment.get(settings.token_env or "", "")
    if settings.token_file:
        try:
            with Path(settings.token_file).open("rb") as file:
                token = file.read(MAX_TOKEN_BYTES).decode("utf-8-sig", errors="replace")
        except OSError as error:
            raise ProviderRefusal(
                f"{settings.token_file} cannot be read: {error.strerror}. Put the token there."
            ) from None
    token = token.strip()
    if not (token and token.isascii() and token.isprintable()):
        raise ProviderRefusal(
            f"{settings.token_file or settings.token_env} holds no token. Put the connection's token there."
        )
    return token


def basic(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


class Installation:
    """A GitHub App's token for one installation, which lasts an hour."""

    def __init__(self, api: Api, settings: ConnectionSettings, environment: Mapping[str, str]) -> None:
        self._api, self._settings, self._environment = api, settings, environment
        self._token, self._expires_at, self._lock = "", api.now(), asyncio.Lock()
        self.permissions: Mapping[str, str] = {}

    async def token(self) -> str:
        async with self._lock:
            if self._expires_at - self._api.now() < RENEW_BEFORE:
                path = f"/app/installations/{self._settings.installation_id}/access_tokens"
                try:
                    made = self._api.decode(await self._api.request("POST", path, authorization=self._as_app()))
                except TransientError as error:  # whatever came of this, the write that needed it was not sent
                    raise TransientError(str(error), error.retry_after_seconds) from None
                self._token, self._expires_at = made["token"], datetime.fromisoformat(made["expires_at"])
                self.permissions = made.get("permissions", {})
        return self._token

    async def login(self) -> str:
        app = self._api.decode(await self._api.request("GET", "/app", authorization=self._as_app()))
        return f"{app['slug']}[bot]"

    def _as_app(self) -> str:
        import jwt

        now, variable = int(self._api.now().timestamp()), self._settings.private_key_env or ""
        claims = {"iat": now - 60, "exp": now + 480, "iss": str(self._settings.app_id)}
        try:
            return "Bearer " + jwt.encode(claims, self._environment.get(variable, "").replace("\\n", "\n"), "RS256")
        except (jwt.PyJWTError, ValueError, TypeError, AttributeError):
            raise ProviderRefusal(f"{variable} holds no RSA private key. Export the App's .pem file in it.") from None
