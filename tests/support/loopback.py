"""A small threaded HTTP server, for the stand-ins and the proxies."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit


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


class Loopback(ThreadingHTTPServer):
    """`answer` returns a Response, or None to hang up."""

    daemon_threads, request_queue_size = True, 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *failure):
        self.shutdown()
        self.server_close()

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
        raw = isinstance(response.body, bytes)
        content = response.body if raw else b"" if response.body is None else json.dumps(response.body).encode()
        self.send_response(response.status)
        for name, value in {
            **({} if raw else {"content-type": "application/json"}),
            **(response.headers or {}),
            "content-length": len(content),
        }.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_CONNECT = do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = _serve

    def log_message(self, *_):
        pass
