"""Loopback ports for the servers that Forge starts."""

import socket

LOOPBACK = "127.0.0.1"


def reserve_port(preferred: int = 0) -> int:
    """A free port, kept for a server that is about to start. That server must bind with SO_REUSEADDR, as most do.

    A connection that the listening side closes first leaves the port in TIME_WAIT, for a minute on Linux.
    Meanwhile the kernel gives it to no program that asks for any free port.
    """
    try:
        listener = socket.create_server((LOOPBACK, preferred))
    except OSError:
        listener = socket.create_server((LOOPBACK, 0))
    with listener, socket.create_connection(listener.getsockname()):
        accepted, _ = listener.accept()
        accepted.close()
        return int(listener.getsockname()[1])
