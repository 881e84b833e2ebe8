"""The workspaces port: private folders that are built on demand and removed after use."""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from adapters.git import files, snapshots
from adapters.git.mirror import Mirror
from adapters.git.workspace import GitWorkspace
from adapters.home import subfolder
from contracts.effects import CommitPlan
from contracts.run import Repository
from contracts.settings import WorkspaceSettings
from contracts.store import Blobs
from contracts.text import Redactor


class GitWorkspaces:
    def __init__(self, home: Path, blobs: Blobs, settings: WorkspaceSettings, redact: Redactor) -> None:
        self._home, self._blobs, self._settings, self._redact = home, blobs, settings, redact

    async def mirror(self, repository: Repository) -> Mirror:
        return await Mirror(self._home, repository).fill()

    @asynccontextmanager
    async def open(self, repository: Repository, snapshot: str | None) -> AsyncIterator[GitWorkspace]:
        mirror, parent = await self.mirror(repository), subfolder(self._home, "workspaces")
        with FileLock(self._home / "workspaces.lock"):
            folder = Path(tempfile.mkdtemp(prefix=f"{os.getpid()}-", dir=parent))
            in_use = FileLock(folder / "in-use")
            in_use.acquire()
        try:
            workspace = GitWorkspace(folder, mirror, self._blobs, self._settings, self._redact)
            await workspace.check_out(snapshot)
            yield workspace
        finally:
            in_use.release()
            await asyncio.to_thread(files.remove, folder)

    def sweep(self) -> None:
        """Remove what crashed workers left. The kernel released their locks."""
        with FileLock(self._home / "workspaces.lock"):
            folders = list(subfolder(self._home, "workspaces").iterdir())
        for folder in folders:
            with suppress(Timeout, OSError):
                with FileLock(folder / "in-use", timeout=0):
                    pass
                files.remove(folder)

    async def diff(self, repository: Repository, snapshot: str | None, *, binary: bool = False) -> bytes:
        if snapshot is None:
            return b""
        mirror = await self.mirror(repository)
        tree = await snapshots.write_tree(mirror, self._blobs, snapshot)
        options = ["--patch", "--no-renames", "--no-ext-diff", "--no-textconv", *(["--binary"] if binary else [])]
        return await mirror.git("diff-tree", *options, repository.base, tree)

    async def commit(self, plan: CommitPlan) -> str:
        return await snapshots.write_commit(await self.mirror(plan.repository), self._blobs, plan)
