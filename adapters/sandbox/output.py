"""A command's output. It goes to a file, so a process left in the background can go on writing."""

import os
import secrets
from contextlib import suppress
from types import TracebackType
from typing import Self

from adapters.processes import left_out
from common.text import decode_output
from contracts.ports.sandbox import Mount


class OutputFile:
    """The worker reads through the descriptor that created the file, whatever a command does to the name."""

    def __init__(self, folder: Mount) -> None:
        name = f"{secrets.token_hex(4)}.log"
        self.path = f"{folder.target}/{name}"
        self.keep = False
        self._on_host = folder.source / name
        self._descriptor = os.open(self._on_host, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        os.close(self._descriptor)
        if not self.keep:
            with suppress(OSError):
                self._on_host.unlink()

    @property
    def size(self) -> int:
        return os.fstat(self._descriptor).st_size

    def read(self, max_bytes: int) -> str:
        """All of it, or else its head and its tail."""
        size = self.size
        if size <= max_bytes:
            return decode_output(os.pread(self._descriptor, size, 0))
        half = max_bytes // 2
        head = os.pread(self._descriptor, half, 0)
        tail = os.pread(self._descriptor, half, size - half)
        return decode_output(head + left_out(size - 2 * half) + tail)
