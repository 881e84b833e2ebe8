"""The port through which repository code, the agent's commands and custom plugins run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

WORKSPACE = "/workspace"


class Mount(NamedTuple):
    source: Path
    target: str
    writable: bool = False


@dataclass(frozen=True)
class Execution:
    """A command and all that it is given. It inherits nothing."""

    argv: Sequence[str]
    timeout_ms: int
    max_output_chars: int
    mounts: Sequence[Mount] = ()
    cwd: str = "/tmp"
    env: Mapping[str, str] = field(default_factory=dict)
    programs: Sequence[str] = ()  # whose installations on the host are made visible
    stdin: bytes = b""
    network: bool = False
    separate_stderr: bool = False


class Exit(NamedTuple):
    code: int | None  # None: stopped at the deadline
    output: str
    stderr: str
    duration_ms: int

    def describe(self) -> str:
        if self.code is None:
            return f"stopped at its deadline, after {self.duration_ms / 1000:.0f} s"
        return f"exit status {self.code}"


class Sandbox(Protocol):
    def path_of(self, mount: Mount) -> str:
        """Where a command finds this mount."""

    async def probe(self) -> str:
        """Describes the sandbox if it works, and otherwise raises InfrastructureError with the remedy."""

    async def run(self, execution: Execution) -> Exit:
        """Returns when the command does, leaving no process. Raises ProgramMissing or InfrastructureError."""
