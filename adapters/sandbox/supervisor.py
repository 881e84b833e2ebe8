"""The worker's side of `supervisor.sh`: sends it calls, and follows the commands that it starts."""

import asyncio
import os
import secrets
import shlex
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from common.text import decode_output, one_line
from contracts.ports.sandbox import Execution

# bash is preferred because only it can give a command its SIGINT back.
ARGV = ("sh", "-c", "command -v bash >/dev/null && exec bash --norc -s; exec sh -s")
START_SECONDS = 120

_SCRIPT = Path(__file__).with_suffix(".sh")
_RUNNER = Path(__file__).with_name("runner.sh")
_NEWLINE = "'\"$forge_newline\"'"  # how one is written inside single quotes, since a call is a single line


class Connection(NamedTuple):
    """A sandbox that has started `ARGV`."""

    reader: asyncio.StreamReader  # its stdout and stderr
    writer: asyncio.StreamWriter
    pid: Callable[[], int | None]  # of the sandbox's first process once it is up, if that is on this machine
    kill: Callable[[], Awaitable[None]]  # ends every process in the sandbox


class NotStarted(Exception):
    """The sandbox ended before its shell answered. The message is what it printed."""


@dataclass
class Job:
    """A runner, and the command that it becomes."""

    token: str = field(default_factory=lambda: secrets.token_hex(8))
    pid: int | None = None
    code: int | None = None
    last_event: str = ""  # "ended", or else why it did not start: "no-folder" or "no-program"
    ended: asyncio.Event = field(default_factory=asyncio.Event)


class Supervisor:
    def __init__(self, connection: Connection) -> None:
        self._reader = connection.reader
        self._writer = connection.writer
        self._variables = ""  # of every command, quoted
        self._jobs: dict[str, Job] = {}
        self._spare: Job | None = None  # a runner that waits for its command

    async def begin(self, env: Mapping[str, str], max_processes: int | None) -> None:
        self._writer.write(_SCRIPT.read_bytes())
        self._write(f"forge_runner={shlex.quote(_RUNNER.read_text())}")
        self._variables = _quoted(_assignments(env))
        if max_processes:
            self._call("forge_limit_processes", str(max_processes))
        self._call("forge_serve")
        printed = b""
        with suppress(TimeoutError, OSError):
            async with asyncio.timeout(START_SECONDS):
                async for line in self._reader:
                    if line == b"ready\n":
                        return
                    printed += line
        raise NotStarted(one_line(decode_output(printed), 300) or "it printed nothing")

    def start(self, execution: Execution, path: str, stdout: str, stderr: str) -> Job:
        job = self._spare if self._spare and not self._spare.ended.is_set() else self._start_runner()
        self._spare = None
        self._call(
            "forge_run", execution.cwd, path, stdout, stderr, *_assignments(execution.env), "--", *execution.argv
        )
        return job

    def start_spare(self) -> None:
        """Starts the next command's runner now, so that the command need not wait for it."""
        self._spare = self._start_runner()

    def kill(self, job: Job) -> None:
        if job.pid:
            self._call("forge_kill", str(job.pid))

    def kill_all(self) -> None:
        self._call("forge_kill_all")

    async def listen(self) -> None:
        """Returns when the shell is gone. Commands may be able to write here too, so other lines are skipped."""
        with suppress(OSError, ValueError):
            async for line in self._reader:
                match line.decode("latin-1").split():
                    case [token, event, number] if token in self._jobs:
                        self._update(self._jobs[token], event, int(number))

    def abandon_jobs(self) -> None:
        while self._jobs:
            self._jobs.popitem()[1].ended.set()

    def _update(self, job: Job, event: str, number: int) -> None:
        if event == "started":
            job.pid = number
            return
        job.last_event = event
        job.code = number
        self._jobs.pop(job.token).ended.set()

    def _start_runner(self) -> Job:
        job = Job()
        self._jobs[job.token] = job
        self._call("forge_start_runner", job.token)
        self._write(f"forge_begin {job.token} {self._variables}")
        return job

    def _call(self, *words: str) -> None:
        if self._spare:  # it would take the call for its command
            self._spare = None
            self._write("")
        self._write(_quoted(words))

    def _write(self, line: str) -> None:
        if not self._writer.is_closing():
            self._writer.write(os.fsencode(line) + b"\n")


def _quoted(words: Iterable[str]) -> str:
    return shlex.join(words).replace("\n", _NEWLINE)


def _assignments(env: Mapping[str, str]) -> list[str]:
    return [f"{name}={value}" for name, value in env.items()]
