"""A mail server on loopback, for apprise's mailto:// addresses."""

import email
import email.policy
from socketserver import StreamRequestHandler, TCPServer

from tests.support.background import InBackground


class Mail(InBackground, TCPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Session)
        port = self.server_address[1]
        self.address = f"mailto://127.0.0.1:{port}?from=forge@example.com&to=team@example.com&mode=insecure"
        self.messages = []
        self.start()


class _Session(StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 Ready\r\n")
        for command in self.rfile:
            if command.upper() == b"DATA\r\n":
                self.wfile.write(b"354 Go on\r\n")
                content = b"".join(iter(self.rfile.readline, b".\r\n"))
                self.server.messages.append(email.message_from_bytes(content, policy=email.policy.default))
            self.wfile.write(b"250 OK\r\n")
