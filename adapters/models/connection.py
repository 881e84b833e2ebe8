"""The HTTP client for model requests, and what its failures to connect mean."""

import socket
import ssl
from typing import TYPE_CHECKING, Any

from adapters.network import causes, network_remedy, proxy_for
from common.text import Redactor, one_line
from contracts.conversation import DO_NOT_RETRY
from contracts.errors import ForgeError, NeedsPerson, NoConnection, TransientError

if TYPE_CHECKING:
    from httpx2 import AsyncClient, Request, RequestError

_KEEP_ALIVE = {"TCP_KEEPIDLE": 60, "TCP_KEEPINTVL": 20, "TCP_KEEPCNT": 5}
_NEVER_PROXIED = ("http://localhost", "http://127.0.0.1", "http://[::1]")  # such as Ollama, or kind `local`
_NOT_TLS = ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE")  # an https address for a server of plain HTTP


def http_client(*, needs_tls: bool = True) -> "AsyncClient":
    """Reading the machine's certificates is slow, so a client for plain HTTP gets none."""
    import httpx2

    trusts_nobody = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        return httpx2.AsyncClient(
            verify=True if needs_tls else trusts_nobody,
            timeout=httpx2.Timeout(None, connect=20),
            limits=httpx2.Limits(max_connections=None),
            mounts=dict.fromkeys(_NEVER_PROXIED),
            event_hooks={"request": [_watch_connection]},
        )
    except (OSError, ImportError, ValueError, httpx2.InvalidURL) as error:
        raise NoConnection(error) from None


def connection_error(error: "RequestError", address: str, redact: Redactor, *, has_answered: bool) -> ForgeError:
    """`has_answered` says whether this process has ever had a response from that address."""
    words = one_line(redact(str(error)), 300).rstrip(".") or type(error).__name__
    message = f"{address} cannot be reached{_route(error.request)}: {words}."
    if remedy := network_remedy(error):
        return NeedsPerson("provider", f"{message} {remedy}, then resume.")
    if not has_answered and any(map(_is_wrong_address, causes(error))):
        return TransientError(message, retry_after_seconds=DO_NOT_RETRY)
    return TransientError(message)


def _route(request: "Request") -> str:
    url = request.url
    if f"{url.scheme}://{url.netloc.decode()}".removesuffix(f":{url.port}") in _NEVER_PROXIED:
        return ""
    proxy = proxy_for(url.scheme, url.host, url.port or (443 if url.scheme == "https" else 80))
    return f" through the proxy {proxy.host}:{proxy.port}" if proxy else ""


def _is_wrong_address(error: BaseException) -> bool:
    is_unknown_name = isinstance(error, socket.gaierror) and error.errno == socket.EAI_NONAME
    is_not_tls = isinstance(error, ssl.SSLError) and getattr(error, "reason", None) in _NOT_TLS
    return is_unknown_name or is_not_tls or isinstance(error, ConnectionRefusedError)


async def _watch_connection(request: "Request") -> None:
    request.extensions["trace"] = _keep_alive


async def _keep_alive(event: str, about: dict[str, Any]) -> None:
    """A model may think for minutes in silence, and a NAT would drop the idle connection."""
    if event.endswith("connect_tcp.complete"):
        connection = about["return_value"].get_extra_info("socket")
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _KEEP_ALIVE.items():
            if hasattr(socket, name):
                connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
