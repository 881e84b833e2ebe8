"""Runs a child process with a deadline and bounded output, and kills its process group afterwards."""

import asyncio
import os
import re
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

DRAIN_SECONDS = 1.0  # how long a descendant that escaped the kill may hold the pipe


class HeadTailBuffer:
    """Keeps the head and the tail of a stream in flat memory."""

    def __init__(self, max_bytes: int | None) -> None:
        self._half = None if max_bytes is None else max_bytes // 2
        self._head = bytearray()
        self._tail = bytearray()
        self._left_out = 0

    def add(self, data: bytes) -> None:
        room = len(data) if self._half is None else self._half - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        if self._half is not None and len(self._tail) > self._half:
            excess = len(self._tail) - self._half
            del self._tail[:excess]
            self._left_out += excess

    def __bytes__(self) -> bytes:
        gap = left_out(self._left_out) if self._left_out else b""
        return bytes(self._head + gap + self._tail)


def left_out(size: int) -> bytes:
    """What stands for the middle of an output that was cut."""
    return f"\n[... {size:,} bytes left out ...]\n".encode()


def was_cut(output: str) -> bool:
    return bool(re.search(r"\n\[\.\.\. [\d,]+ bytes left out \.\.\.\]\n", output))


class ProcessResult(NamedTuple):
    code: int | None  # None: stopped at the deadline
    stdout: bytes
    stderr: bytes
    duration_ms: int


class _Protocol(asyncio.SubprocessProtocol):
    def __init__(self, max_bytes: int | None) -> None:
        self.streams = {1: HeadTailBuffer(max_bytes), 2: HeadTailBuffer(max_bytes or 20_000)}
        self.exited = asyncio.Event()
        self.drained = asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self.streams[fd].add(data)

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set()


async def run_process(
    argv: Sequence[str],
    *,
    env: Mapping[str, str],
    timeout_ms: int,
    cwd: Path | str = "/",
    stdin: bytes = b"",
    max_bytes: int | None = None,
    merge_stderr: bool = False,
    stop: asyncio.Event | None = None,
) -> ProcessResult:
    """The process gets its own session, so that it has no terminal and its whole group can be ended."""
    began = time.monotonic()
    transport, protocol = await asyncio.get_running_loop().subprocess_exec(
        lambda: _Protocol(max_bytes),
        *argv,
        env=dict(env),
        cwd=cwd,
        stdin=subprocess.PIPE if stdin else subprocess.DEVNULL,
        stderr=subprocess.STDOUT if merge_stderr else subprocess.PIPE,
        start_new_session=True,
    )
    try:
        pipe = transport.get_pipe_transport(0)
        if isinstance(pipe, asyncio.WriteTransport):
            pipe.write(stdin)
            pipe.close()
        in_time = await until_any(timeout_ms / 1000, protocol.exited, stop)
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(transport.get_pid(), signal.SIGKILL)
        await until_any(DRAIN_SECONDS, protocol.drained)
        transport.close()
    code = transport.get_returncode() if in_time else None
    elapsed_ms = round((time.monotonic() - began) * 1000)
    return ProcessResult(code, bytes(protocol.streams[1]), bytes(protocol.streams[2]), elapsed_ms)


async def until_any(seconds: float, event: asyncio.Event, other: asyncio.Event | None = None) -> bool:
    """Waits for either event, but no longer than `seconds`, and says whether the first one happened."""
    if other is None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await event.wait()
        return event.is_set()
    waits = [asyncio.create_task(each.wait()) for each in (event, other)]
    try:
        await asyncio.wait(waits, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for wait in waits:
            wait.cancel()
    return event.is_set()
