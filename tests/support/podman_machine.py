"""Passes Podman's socket on from another process, as a Podman machine does."""

import os
import socket
import threading
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingUnixStreamServer

from tests.support.background import InBackground


class ForwardedSocket(InBackground, ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, path):
        super().__init__(str(path), _Handler)
        self.target = f"{os.environ['XDG_RUNTIME_DIR']}/podman/podman.sock"
        self.url = f"unix://{path}"
        self.start()


class _Handler(BaseRequestHandler):
    def handle(self):
        with socket.socket(socket.AF_UNIX) as podman:
            podman.connect(self.server.target)
            threading.Thread(target=_copy, args=(self.request, podman), daemon=True).start()
            _copy(podman, self.request)


def _copy(source, target):
    with suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)
