"""Helpers that all routes share. A request's body is limited in size and time before it is parsed."""

import asyncio
import hmac
from typing import Annotated

from fastapi import HTTPException, Query, Request
from starlette.requests import ClientDisconnect

from contracts.errors import BadInput, ForgeError, NotFound

MAX_WEBHOOK_BYTES = 25_000_000  # GitHub sends nothing larger
MAX_COMMAND_BYTES = 100_000
READ_SECONDS = 30

Offset = Annotated[int, Query(ge=0, le=10**9)]


async def read_body(request: Request, max_bytes: int) -> bytes:
    too_large = HTTPException(413, f"The body is over {max_bytes:,} bytes.")
    if int(request.headers.get("content-length") or 0) > max_bytes:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(READ_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > max_bytes:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, f"The body did not arrive within {READ_SECONDS} seconds.") from None
    return bytes(body)


def status_for(error: ForgeError) -> int:
    if isinstance(error, NotFound):
        return 404
    return 409 if isinstance(error, BadInput) else 503


def matches(token: str, given: str) -> bool:
    return hmac.compare_digest(token.encode(errors="replace"), given.encode(errors="replace"))
