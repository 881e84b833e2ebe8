"""Runs setup once for each recipe and tree, and shares its output with every workspace."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from adapters.dependency_files import is_dependency_file
from adapters.home import subfolder
from adapters.workbench.cache import Cache, CacheEntry
from adapters.workbench.commands import Commands, run_or_127
from adapters.workbench.layers import Layers, copy
from adapters.workspace.tree import Tree
from adapters.workspace.workspace import GitWorkspace
from adapters.workspace.workspaces import GitWorkspaces
from contracts.errors import EnvironmentFailure
from contracts.ports.sandbox import Egress
from contracts.ports.workbench import Announce
from contracts.run import Repository
from contracts.values import canonical_json, digest_of

LOG_CHARS = 200_000
LOCK_FILES = "updates"  # the folder of a cache entry that has the dependency files as setup left them
MAX_LOCK_FILE_BYTES = 100_000_000


class Installer:
    def __init__(
        self, cache: Cache, workspaces: GitWorkspaces, repository: Repository, commands: Commands, announce: Announce
    ) -> None:
        self.installed: set[str] = set()  # setup's output, as paths in the workspace's folder
        self._cache = cache
        self._workspaces = workspaces
        self._repository = repository
        self._commands = commands
        self._announce = announce
        self._platform: str | None = None

    async def platform(self) -> str:
        if self._platform is None:
            commands = self._commands
            self._platform = await commands.sandbox.platform(commands.programs, self._repository.base, self._base)
        return self._platform

    async def recipe(self, workspace: GitWorkspace) -> str:
        """The digest of what decides setup's output, apart from the commit."""
        toolchain = self._commands.toolchain
        files = {path: entry.object_id for path, entry in workspace.base.items() if is_dependency_file(path)}
        steps = [step.canonical() for step in toolchain.setup]
        return digest_of(canonical_json([dict(files), list(steps), dict(toolchain.env), await self.platform()]))

    async def install(
        self, workspace: GitWorkspace, layers: Layers, snapshot: str | None, *, update: bool
    ) -> Sequence[str]:
        """Installs the dependencies that the snapshot declares, and returns the hosts that setup was refused.

        With `update`, the workspace also gets the lock files as setup left them.
        """
        if not self._commands.sandbox.isolates:
            # With no sandbox each workspace has another path, and installed programs remember theirs.
            refused = await self._run(workspace)
            self.installed.update(f"tree/{path}" for path in await workspace.untracked())
            workspace.keep_out(_in_tree(self.installed))
            if not update:
                await workspace.undo_edits()
            return refused

        recipe = await self.recipe(workspace)
        entry = self._cache.entry(recipe, await self._variant(snapshot))
        with entry.in_use():
            async with self._cache.writing(entry):
                if entry.contents:
                    await self._announce("Setup is cached")
                else:
                    await self._fill(entry, recipe, snapshot)
            self.installed.update(await layers.add(entry))
        workspace.keep_out(_in_tree(self.installed))
        if update:
            _copy_lock_files(Tree(entry.folder / LOCK_FILES), workspace.tree)
        return entry.contents.refused if entry.contents else ()

    async def _variant(self, snapshot: str | None) -> str:
        """Installers such as setuptools-scm read the version from the tags, so a new tag makes a new entry."""
        mirror = await self._workspaces.mirror(self._repository)
        version = await mirror.git.ask("describe", "--tags", "--abbrev=0", self._repository.base) or ""
        return f"{snapshot or 'base'}-{digest_of(version)[:8]}"

    async def _fill(self, entry: CacheEntry, recipe: str, snapshot: str | None) -> None:
        """Runs setup in a fresh workspace, so that the output depends only on the entry's key."""
        async with self._workspaces.open(self._repository, snapshot, committed=True) as scratch:
            await self._warm_up(scratch, recipe)
            refused = await self._run(scratch)
            lock_files = Tree(subfolder(scratch.folder, LOCK_FILES))
            for path in filter(is_dependency_file, await scratch.files()):
                if file := scratch.tree.read(path, MAX_LOCK_FILE_BYTES):
                    lock_files.put(path, file)
            paths = ["home", LOCK_FILES, *(f"tree/{path}" for path in await scratch.untracked())]
            await asyncio.to_thread(entry.take, scratch.folder, paths, refused)

    async def _warm_up(self, workspace: GitWorkspace, recipe: str) -> None:
        """Copies in the downloads of an ancestor commit. Only ancestors are trusted, as part of the base's history."""
        mirror = await self._workspaces.mirror(self._repository)
        for commit, entry in self._cache.of_other_commits(recipe).items():
            if await mirror.git.ask("merge-base", "--is-ancestor", commit, self._repository.base) is not None:
                with entry.in_use():
                    if entry.contents:
                        await copy(entry.folder / "home", workspace.folder / "home")
                        return

    async def _run(self, workspace: GitWorkspace) -> Sequence[str]:
        refused: list[str] = []
        commands = self._commands
        egress = Egress(public=True, ecosystems=_ecosystems(workspace))
        async with commands.sandbox.open(commands.cell(workspace, await self.platform(), egress, (), {})) as cell:
            for step in commands.toolchain.setup:
                await self._announce(f"Setting up: {step.name}")
                execution = commands.execution(workspace, step.argv, step.cwd, step.timeout_ms, LOG_CHARS)
                ended = await run_or_127(cell, execution)
                refused += ended.refused
                if ended.code != 0:
                    remedy = "Resume to try again, or change checks.setup and resume with --accept-changes."
                    message = " ".join([f"Setup failed: `{step.name}` ({ended.describe()}).", *workspace.gaps, remedy])
                    raise EnvironmentFailure(message, ended.explained())
        return list(dict.fromkeys(refused))

    @asynccontextmanager
    async def _base(self) -> AsyncIterator[Path]:
        await self._announce("Building the sandbox's image")
        async with self._workspaces.open(self._repository, None, committed=True) as workspace:
            yield workspace.tree.root


def _in_tree(paths: set[str]) -> list[str]:
    return [path.removeprefix("tree/") for path in paths if path.startswith("tree/")]


def _copy_lock_files(source: Tree, target: Tree) -> None:
    for found in source.root.rglob("*"):
        path = found.relative_to(source.root).as_posix()
        if file := source.read(path, MAX_LOCK_FILE_BYTES):
            target.put(path, file)


def _ecosystems(workspace: GitWorkspace) -> tuple[str, ...]:
    """The ecosystems that the repository uses. Setup gets the credentials of their indexes only."""
    signs = {"python": (".py", "pyproject.toml"), "npm": ("package.json",), "go": ("go.mod",)}
    return tuple(name for name, endings in signs.items() if any(path.endswith(endings) for path in workspace.base))
