"""Request bodies are bounded before anything looks at them."""

import asyncio

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

MAX_WEBHOOK_BYTES = 25_000_000  # GitHub sends nothing larger
MAX_COMMAND_BYTES = 100_000
READ_SECONDS = 30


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
