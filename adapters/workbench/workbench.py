"""The workbench port. Setup, the sandbox and the services each start when they are first needed."""

import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from adapters.workbench import builds
from adapters.workbench.builds import BuildCaches
from adapters.workbench.cache import Cache
from adapters.workbench.commands import Commands
from adapters.workbench.layers import Layers
from adapters.workbench.services import running
from adapters.workbench.setup import Installer
from adapters.workspace.workspace import GitWorkspace
from adapters.workspace.workspaces import GitWorkspaces
from contracts.checks import Toolchain
from contracts.errors import InfrastructureError
from contracts.ports.sandbox import WORKSPACE, Cell, CellSpec, Egress, Execution, Exit, Mount, Sandbox
from contracts.ports.workbench import Access, Announce
from contracts.run import Repository


class SandboxedWorkbench:
    def __init__(
        self,
        workspace: GitWorkspace,
        workspaces: GitWorkspaces,
        commands: Commands,
        installer: Installer,
        build_caches: BuildCaches,
        layers: Layers,
    ) -> None:
        self.workspace = workspace
        self.refused: list[str] = []
        self.has_background = False
        self._workspaces = workspaces
        self._commands = commands
        self._installer = installer
        self._build_caches = build_caches
        self._layers = layers
        self._running = AsyncExitStack()  # the cell and its services
        self._cell: Cell | None = None
        self._set_up_at: float | None = None
        self._untold: tuple[str, ...] = ()  # notices for the next command's result
        workspace.view = self._view

    async def prepare(self) -> Cell:
        if self._cell and self._cell.end_reason:
            self._untold = (f"Before this command: {self._cell.end_reason}",)
            await self.stop()
        if self._cell:
            return self._cell
        if self._set_up_at is None:
            await self._set_up()
        try:
            cell = await self._open_cell()
            for service in self._commands.toolchain.services:
                await self._running.enter_async_context(running(service, cell, self._commands, self.workspace))
                self.has_background = True
        except BaseException:
            await self.stop()
            raise
        self._cell = cell
        return cell

    async def run(
        self, argv: Sequence[str], cwd: str, timeout_ms: int, max_output_chars: int, *, keep_processes: bool = False
    ) -> Exit:
        cell = await self.prepare()
        self.has_background = self.has_background or keep_processes
        execution = self._commands.execution(self.workspace, argv, cwd, timeout_ms, max_output_chars)
        ended = await cell.run(replace(execution, keep_processes=keep_processes))
        if cell.end_reason in ended.notices:
            await self.stop()
        ended = ended._replace(notices=(*self._untold, *ended.notices))
        self._untold = ()
        self.refused += ended.refused
        return ended

    def mounts_apart(self, *, writable: bool) -> list[Mount]:
        installed = [mount for mount in self._layers.overlays if mount.target.startswith(f"{WORKSPACE}/")]
        mounts = [*self.workspace.mounts(writable=writable), *(Mount(each.source, each.target) for each in installed)]
        for path, folder in self.workspace.host_git_folders.items():
            self.workspace.tree.make_folder(path)
            mounts.append(Mount(folder, f"{WORKSPACE}/{path}"))
        return mounts

    async def run_apart(self, execution: Execution, access: Access) -> Exit:
        async with self._workspaces.scratch_folder() as folder:
            spec = CellSpec(
                platform=await self._installer.platform(),
                folder=folder,
                mounts=access.mounts,
                env=access.env,
                programs=access.programs,
                egress=Egress(public=True) if access.network else None,
            )
            async with self._commands.sandbox.open(spec) as cell:
                ended = await cell.run(execution)
        self.refused += ended.refused
        return ended

    async def set_up_again(self) -> None:
        await self.stop()  # nothing may run while its files are replaced
        snapshot = (await self.workspace.capture()).snapshot
        self.refused += await self._installer.install(self.workspace, self._layers, snapshot, update=True)
        await self.workspace.mark_set_up(snapshot)
        self._set_up_at = time.time()

    async def stop(self) -> None:
        """Ends every process."""
        self._cell = None
        await self._running.aclose()

    async def keep_builds(self) -> None:
        await self.stop()
        if self._set_up_at and self._commands.sandbox.isolates:
            recipe = await self._installer.recipe(self.workspace)
            await self._build_caches.keep(recipe, self.workspace, self._installer.installed)

    async def _set_up(self) -> None:
        workspace = self.workspace
        if self._commands.toolchain.setup:
            self.refused += await self._installer.install(workspace, self._layers, workspace.set_up_on, update=False)
        if self._commands.sandbox.isolates:
            await self._build_caches.lend(await self._installer.recipe(workspace), workspace, self._layers)
        self._set_up_at = time.time()

    async def _open_cell(self) -> Cell:
        sandbox = self._commands.sandbox
        env = builds.VARIABLES if sandbox.isolates else {}
        spec = self._commands.cell(
            self.workspace, await self._installer.platform(), Egress(), self._layers.overlays, env
        )
        try:
            return await self._running.enter_async_context(
                sandbox.open(replace(spec, grows_since=self._set_up_at or 0))
            )
        except InfrastructureError:
            if not self._layers.has_overlays:
                raise
        await self._layers.flatten()
        self._set_up_at = time.time()
        return await self._open_cell()

    def _view(self) -> Path | None:
        cell = self._cell
        if cell and cell.root and not cell.end_reason and self._layers.has_overlays:
            return cell.root / WORKSPACE.lstrip("/")
        return None


@dataclass(frozen=True)
class SandboxedWorkbenches:
    home: Path
    workspaces: GitWorkspaces
    sandbox: Sandbox
    extra_programs: Sequence[str]

    @asynccontextmanager
    async def open(
        self,
        repository: Repository,
        snapshot: str | None,
        toolchain: Toolchain,
        announce: Announce,
        *,
        committed: bool = True,
    ) -> AsyncIterator[SandboxedWorkbench]:
        of_services = [argv[0] for service in toolchain.services for argv in (service.argv, service.ready)]
        commands = Commands(self.sandbox, toolchain, (*toolchain.programs, *of_services, *self.extra_programs))
        installer = Installer(Cache(self.home, "setups", repository), self.workspaces, repository, commands, announce)
        build_caches = BuildCaches(Cache(self.home, "builds", repository))
        async with self.workspaces.open(repository, snapshot, committed=committed) as workspace:
            with ExitStack() as entries_in_use:
                layers = Layers(workspace.folder, entries_in_use)
                bench = SandboxedWorkbench(workspace, self.workspaces, commands, installer, build_caches, layers)
                try:
                    yield bench
                finally:
                    await bench.stop()
                if committed and snapshot is None:
                    await bench.keep_builds()
