"""Workbenches: a workspace, the output of its setup, its services and a cell, each made when first needed."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from adapters.git.workspace import GitWorkspace
from adapters.git.workspaces import GitWorkspaces
from adapters.workbench.commands import ExecutionBuilder
from adapters.workbench.services import running
from adapters.workbench.setup import Installer
from contracts.checks import Toolchain
from contracts.ports.sandbox import Cell, Egress, Execution, Exit, Sandbox
from contracts.ports.workbench import Announce
from contracts.run import Repository


class SandboxedWorkbench:
    def __init__(self, workspace: GitWorkspace, installer: Installer, resources: AsyncExitStack) -> None:
        self.workspace = workspace
        self.refused: list[str] = []
        self._installer = installer
        self._commands = installer.commands
        self._resources = resources
        self._cell: Cell | None = None

    async def run(self, argv: Sequence[str], cwd: str, timeout_ms: int, max_output_chars: int) -> Exit:
        cell = await self.prepare()
        execution = self._commands.build(self.workspace, argv, cwd, timeout_ms, max_output_chars)
        return self._record_refusals(await cell.run(execution))

    async def run_apart(self, execution: Execution, *, network: bool) -> Exit:
        platform = await self._installer.platform()
        egress = Egress(public=True) if network else None
        async with self._commands.sandbox.open(platform, egress) as cell:
            return self._record_refusals(await cell.run(execution))

    async def set_up_again(self) -> None:
        await self._resources.aclose()  # no service may run while its files are replaced
        self._cell = None
        self.refused += await self._installer.install_anew(self.workspace)

    async def prepare(self) -> Cell:
        if self._cell:
            return self._cell
        platform = await self._installer.platform()
        self.refused += await self._installer.install(self.workspace)
        cell = await self._resources.enter_async_context(self._commands.sandbox.open(platform, Egress()))
        for service in self._commands.toolchain.services:
            await self._resources.enter_async_context(running(service, cell, self._commands, self.workspace))
        self._cell = cell
        return cell

    def _record_refusals(self, ended: Exit) -> Exit:
        self.refused += ended.refused
        return ended


@dataclass(frozen=True)
class SandboxedWorkbenches:
    home: Path
    workspaces: GitWorkspaces
    sandbox: Sandbox
    extra_programs: Sequence[str]

    @asynccontextmanager
    async def open(
        self, repository: Repository, snapshot: str | None, toolchain: Toolchain, announce: Announce
    ) -> AsyncIterator[SandboxedWorkbench]:
        commands = ExecutionBuilder(self.sandbox, toolchain, (*toolchain.programs, *self.extra_programs))
        installer = Installer(self.home, self.workspaces, repository, commands, announce)
        async with self.workspaces.open(repository, snapshot) as workspace, AsyncExitStack() as resources:
            yield SandboxedWorkbench(workspace, installer, resources)
