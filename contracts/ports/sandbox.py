"""The port through which repository code, the agent's commands and custom plugins run."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

WORKSPACE = "/workspace"
HOME = "/home/forge"


class Mount(NamedTuple):
    source: Path
    target: str
    writable: bool = False


class Egress(NamedTuple):
    """What the worker's proxy lets through, besides the operator's `allowed_hosts`."""

    public: bool = False
    ecosystems: tuple[str, ...] = ()  # whose package indexes may be reached, with their credentials added


@dataclass(frozen=True)
class Execution:
    """A command with its mounts and environment. It inherits nothing from the worker."""

    argv: Sequence[str]
    timeout_ms: int
    max_output_chars: int
    mounts: Sequence[Mount] = ()
    cwd: str = "/tmp"
    env: Mapping[str, str] = field(default_factory=dict)
    path: Sequence[str] = ()  # searched before the toolchain's own folders
    programs: Sequence[str] = ()  # whose installations on the host are made visible
    separate_stderr: bool = False
    stop: asyncio.Event | None = None  # ends the command as its deadline would


class Exit(NamedTuple):
    code: int | None  # None: stopped at the deadline
    output: str
    stderr: str
    duration_ms: int
    refused: tuple[str, ...] = ()  # what the proxy refused while it ran, as host:port

    def describe(self) -> str:
        if self.code is None:
            return f"stopped at its deadline, after {self.duration_ms / 1000:.0f} s"
        return f"exit status {self.code}"

    def explained(self) -> str:
        """The output, and why the network failed if it did."""
        hosts = ", ".join(self.refused)
        return f"{self.output}\n[The sandbox refused {hosts}; see sandbox.allowed_hosts.]" if hosts else self.output


class Cell(Protocol):
    """A group of sandboxed commands that share a private loopback network and an egress proxy, and nothing else."""

    async def run(self, execution: Execution) -> Exit:
        """Returns when the command does, leaving no process. Raises ProgramMissing or InfrastructureError."""


class Sandbox(Protocol):
    @property
    def python(self) -> str:
        """The interpreter of custom plugins, unless the operator names another."""

    def path_of(self, mount: Mount) -> str:
        """Where a command finds this mount."""

    async def probe(self) -> str:
        """Describes the sandbox if it works, and otherwise raises InfrastructureError with the remedy."""

    async def platform(
        self, programs: Sequence[str], commit: str, checkout: Callable[[], AbstractAsyncContextManager[Path]]
    ) -> str:
        """Prepares the image or host toolchain that commands run on, and returns its id for setup's cache key."""

    def open(self, platform: str, egress: Egress | None) -> AbstractAsyncContextManager[Cell]:
        """With no egress there is no proxy at all."""

    async def sweep(self) -> None:
        """Remove what crashed workers left."""
