"""Runs one of the standard library's socket servers beside a test."""

import socket
import threading
from contextlib import suppress


class InBackground:
    """Mixed into a socket server. It serves on a thread, from `start` until `close` or the end of its `with` block."""

    def start(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def close(self):
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)  # wakes the thread, which would take half a second to notice
        self.shutdown()
        self.server_close()

    def __exit__(self, *failure):
        self.close()
