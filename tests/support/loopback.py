"""A small threaded HTTP server, for the stand-ins and the proxies."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from tests.support.background import InBackground


class Request(NamedTuple):
    method: str
    target: str
    headers: dict
    body: bytes

    @property
    def path(self):
        return urlsplit(self.target).path

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query))

    @property
    def json(self):
        return json.loads(self.body) if self.body else None


class Response(NamedTuple):
    status: int = 200
    body: object = None  # bytes, or JSON values
    headers: dict | None = None

    def as_bytes(self):
        if isinstance(self.body, bytes):
            return Response(self.status, self.body, self.headers or {})
        content = b"" if self.body is None else json.dumps(self.body).encode()
        return Response(self.status, content, {"content-type": "application/json", **(self.headers or {})})


class Loopback(InBackground, ThreadingHTTPServer):
    """`answer` returns a Response, or None to hang up."""

    daemon_threads, request_queue_size = True, 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.start()

    def handle_error(self, request, client_address):
        """Clients are killed on purpose."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def _serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length") or 0))
        while "chunked" in self.headers.get("Transfer-Encoding", ""):
            size = int(self.rfile.readline(), 16)
            body += self.rfile.read(size + 2)[:size]
            if not size:
                break
        response = self.server.answer(
            Request(self.command, self.path, {name.lower(): value for name, value in self.headers.items()}, body)
        )
        if response is None:
            self.close_connection = True
            return
        status, content, headers = response.as_bytes()
        self.send_response(status)
        for name, value in {**headers, "content-length": len(content)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_CONNECT = do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = _serve

    def log_message(self, *_):
        pass
