"""A workbench is a workspace where commands can run: its dependencies installed and its services up."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from contracts.checks import Toolchain
from contracts.ports.sandbox import Execution, Exit
from contracts.ports.workspace import Workspace
from contracts.run import Repository

Announce = Callable[[str], Awaitable[None]]


class Workbench(Protocol):
    @property
    def workspace(self) -> Workspace: ...

    @property
    def refused(self) -> Sequence[str]:
        """Every host that the proxy has refused, during setup too."""

    async def prepare(self) -> object:
        """Set up and start the services, once. Raises NeedsPerson if that fails."""

    async def run(self, argv: Sequence[str], cwd: str, timeout_ms: int, max_output_chars: int) -> Exit:
        """Runs a command in the workspace, after `prepare` if that has not run yet."""

    async def run_apart(self, execution: Execution, *, network: bool) -> Exit:
        """Runs a command in a cell of its own, which no repository code shares."""

    async def set_up_again(self) -> None:
        """Runs setup on the current tree, and copies in the lock files that it updates."""


class Workbenches(Protocol):
    def open(
        self, repository: Repository, snapshot: str | None, toolchain: Toolchain, announce: Announce
    ) -> AbstractAsyncContextManager[Workbench]: ...
