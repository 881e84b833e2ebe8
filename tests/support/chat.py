"""A webhook on loopback, for apprise's json:// addresses."""

import threading

from tests.support.loopback import Loopback, Response

TOKEN = "T0ken9f8e7d6c5b"
PASSWORD = "open-sesame"


class Chat(Loopback):
    def __init__(self):
        super().__init__()
        # With `rto`, apprise itself does not give up on a hang before Forge does.
        self.address = f"json://forge:{PASSWORD}@127.0.0.1:{self.server_port}/hooks/{TOKEN}?rto=300"
        self.messages = []
        self.status = 200  # None hangs up
        self.answering = threading.Event()
        self.answering.set()

    def answer(self, request):
        self.messages.append(request.json)
        self.answering.wait()
        return self.status and Response(self.status, {"path": request.path})

    def close(self):
        self.answering.set()
        super().close()
