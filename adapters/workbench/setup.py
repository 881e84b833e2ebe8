"""Runs setup once, and gives each workspace its own copy of the output."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from adapters.dependency_files import is_dependency_file
from adapters.git.workspace import GitWorkspace
from adapters.git.workspaces import GitWorkspaces
from adapters.workbench.cache import CacheEntry, SetupCache, SetupOutput
from adapters.workbench.commands import ExecutionBuilder, run_or_127
from contracts.errors import EnvironmentFailure
from contracts.ports.sandbox import WORKSPACE, Egress
from contracts.ports.workbench import Announce
from contracts.run import Repository
from contracts.values import canonical_json, digest_of

LOG_CHARS = 200_000


class Installer:
    def __init__(
        self,
        home: Path,
        workspaces: GitWorkspaces,
        repository: Repository,
        commands: ExecutionBuilder,
        announce: Announce,
    ) -> None:
        self.commands = commands
        self._cache = SetupCache(home, repository)
        self._workspaces = workspaces
        self._repository = repository
        self._announce = announce
        self._platform: str | None = None
        self._installed = False

    async def platform(self) -> str:
        if self._platform is None:
            self._platform = await self.commands.sandbox.platform(
                self.commands.programs, self._repository.base, self._base
            )
        return self._platform

    async def install(self, workspace: GitWorkspace) -> tuple[str, ...]:
        """Returns the hosts that setup was refused."""
        if self._installed or not self.commands.toolchain.setup:
            return ()
        return await self._install(workspace, workspace.set_up_on, update=False)

    async def install_anew(self, workspace: GitWorkspace) -> tuple[str, ...]:
        snapshot = (await workspace.capture()).snapshot
        refused = await self._install(workspace, snapshot, update=True)
        await workspace.mark_set_up(snapshot)
        return refused

    async def _install(self, workspace: GitWorkspace, snapshot: str | None, *, update: bool) -> tuple[str, ...]:
        if self.commands.sandbox.path_of(workspace.mounts(writable=True)[0]) != WORKSPACE:
            # With no sandbox each workspace has another path, and installed programs remember theirs.
            output = await self._run(workspace)
            workspace.keep_out(output.paths)
            if not update:
                await workspace.undo_edits()
        else:
            async with self._cache.holding(await self._recipe(workspace), snapshot) as entry:
                if entry.output:
                    await self._announce("Setup is cached")
                output = entry.output or await self._fill(entry, snapshot)
                await entry.copy_into(workspace, updates=update)
            workspace.keep_out(output.paths)
        self._installed = True
        return output.refused

    async def _recipe(self, workspace: GitWorkspace) -> str:
        toolchain = self.commands.toolchain
        files = {path: entry.object_id for path, entry in workspace.base.items() if is_dependency_file(path)}
        steps = [step.canonical() for step in toolchain.setup]
        return digest_of(canonical_json([dict(files), list(steps), dict(toolchain.env), await self.platform()]))

    async def _fill(self, entry: CacheEntry, snapshot: str | None) -> SetupOutput:
        """Runs setup in a fresh workspace, so that the output depends only on the entry's key."""
        async with self._workspaces.open(self._repository, snapshot) as scratch:
            await self._cache.warm_up(scratch, entry, await self._workspaces.mirror(self._repository))
            output = await self._run(scratch)
            await entry.take_from(scratch, output)
        return output

    async def _run(self, workspace: GitWorkspace) -> SetupOutput:
        refused: list[str] = []
        egress = Egress(public=True, ecosystems=_ecosystems(workspace))
        git_copy = await asyncio.to_thread(workspace.disposable_git_folder)
        async with self.commands.sandbox.open(await self.platform(), egress) as cell:
            for step in self.commands.toolchain.setup:
                await self._announce(f"Setting up: {step.name}")
                execution = self.commands.build(workspace, step.argv, step.cwd, step.timeout_ms, LOG_CHARS)
                mounts = [git_copy if mount.target == git_copy.target else mount for mount in execution.mounts]
                ended = await run_or_127(cell, replace(execution, mounts=mounts))
                refused += ended.refused
                if ended.code != 0:
                    remedy = "Resume to try again, or change checks.setup and resume with --accept-changes."
                    raise EnvironmentFailure(
                        f"Setup failed: `{step.name}` ({ended.describe()}). {remedy}", ended.explained()
                    )
        return SetupOutput(paths=tuple(await workspace.untracked()), refused=tuple(dict.fromkeys(refused)))

    @asynccontextmanager
    async def _base(self) -> AsyncIterator[Path]:
        await self._announce("Building the sandbox's image")
        async with self._workspaces.open(self._repository, None) as workspace:
            yield workspace.root


def _ecosystems(workspace: GitWorkspace) -> tuple[str, ...]:
    """The ecosystems that the repository uses. Setup gets the credentials of their indexes only."""
    signs = {"python": (".py", "pyproject.toml"), "npm": ("package.json",), "go": ("go.mod",)}
    return tuple(name for name, endings in signs.items() if any(path.endswith(endings) for path in workspace.base))
