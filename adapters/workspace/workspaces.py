"""The workspaces port: private folders that are built on demand and removed after use."""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from adapters.git import merge, snapshots, source
from adapters.git.command import Git
from adapters.git.mirror import GitAuthentication, Mirror, TreeEntry, tip_of
from adapters.home import remove_folder, subfolder
from adapters.workspace.clone import clone
from adapters.workspace.uncommitted import read_uncommitted
from adapters.workspace.workspace import GitWorkspace
from common.text import Redactor, decode_output, one_line
from contracts.effects import CommitPlan
from contracts.errors import BadInput
from contracts.ports.providers import CodeHost
from contracts.ports.store import Blobs
from contracts.ports.workspace import File, FileChange, Merge, Snapshot, Uncommitted
from contracts.run import Repository
from contracts.settings.workbench import WorkspaceSettings


class GitWorkspaces:
    def __init__(
        self, home: Path, blobs: Blobs, settings: WorkspaceSettings, redact: Redactor, credentials: GitAuthentication
    ) -> None:
        self._credentials = credentials
        self._home = home
        self._blobs = blobs
        self._settings = settings
        self._redact = redact

    async def mirror(self, repository: Repository) -> Mirror:
        return await Mirror(self._home, repository, self._credentials).fill()

    @asynccontextmanager
    async def open(
        self, repository: Repository, snapshot: str | None, *, committed: bool
    ) -> AsyncIterator[GitWorkspace]:
        mirror = await self.mirror(repository)
        async with self.scratch_folder() as folder:
            cloned = await clone(folder, mirror, self._blobs, snapshot, committed=committed)
            loaded = await snapshots.load(self._blobs, snapshot)
            async with aclosing(GitWorkspace(cloned, loaded, self._blobs, self._settings, self._redact)) as workspace:
                yield workspace

    @asynccontextmanager
    async def scratch_folder(self) -> AsyncIterator[Path]:
        """A private folder that is removed after use, or by `sweep` if its worker dies."""
        parent = subfolder(self._home, "workspaces")
        with FileLock(self._home / "workspaces.lock"):
            folder = Path(tempfile.mkdtemp(prefix=f"{os.getpid()}-", dir=parent))
            in_use = FileLock(folder / "in-use")
            in_use.acquire()
        try:
            yield folder
        finally:
            in_use.release()
            await asyncio.to_thread(remove_folder, folder)

    def sweep(self) -> None:
        """Remove what crashed workers left. The kernel released their locks."""
        with FileLock(self._home / "workspaces.lock"):
            folders = list(subfolder(self._home, "workspaces").iterdir())
        for folder in folders:
            with suppress(Timeout, OSError):
                with FileLock(folder / "in-use", timeout=0):
                    pass
                remove_folder(folder)

    async def diff(
        self, repository: Repository, snapshot: str | None, *, since: str | None = None, binary: bool = False
    ) -> bytes:
        if snapshot is None and since in (None, repository.base):
            return b""
        mirror = await self.mirror(repository)
        await mirror.fill(since)
        tree = await snapshots.write_tree(mirror, self._blobs, snapshot)
        options = ["--patch", "--no-renames", "--no-ext-diff", "--no-textconv", *(["--binary"] if binary else [])]
        return await mirror.git("diff-tree", *options, since or repository.base, tree)

    async def changes(
        self, repository: Repository, snapshot: str | None, earlier: Repository, earlier_snapshot: str | None
    ) -> dict[str, FileChange]:
        old = await snapshots.write_tree(await self.mirror(earlier), self._blobs, earlier_snapshot)
        mirror = await self.mirror(repository)
        return await snapshots.changes_between(
            mirror.git, old, await snapshots.write_tree(mirror, self._blobs, snapshot)
        )

    async def as_set_up(
        self, repository: Repository, snapshot: str | None
    ) -> tuple[str | None, Mapping[str, TreeEntry]]:
        """The snapshot on which setup last ran for this one, and the base with the dependency files that it left."""
        mirror = await self.mirror(repository)
        loaded = await snapshots.load(self._blobs, snapshot)
        left = await snapshots.save(self._blobs, Snapshot(version=1, files=loaded.as_set_up))
        return loaded.set_up_on, await mirror.entries(await snapshots.write_tree(mirror, self._blobs, left))

    async def uncommitted(self, repository: Repository) -> Uncommitted:
        return await read_uncommitted(await self.mirror(repository), self._blobs, self._settings, self._redact)

    async def is_checked_out(self, repository: Repository, branch: str) -> bool:
        return await source.is_checked_out(repository, branch)

    async def subjects(self, repository: Repository, count: int) -> list[str]:
        mirror = await self.mirror(repository)
        log = await mirror.git("log", "--no-merges", f"--max-count={count}", "--format=%s", repository.base, "--")
        return decode_output(log).splitlines()

    async def with_files(self, repository: Repository, snapshot: str | None, files: Mapping[str, File | None]) -> str:
        return await snapshots.with_files(await self.mirror(repository), self._blobs, snapshot, files)

    async def commit(self, plan: CommitPlan) -> str:
        return await snapshots.write_commit(await self.mirror(plan.repository), self._blobs, plan)

    async def head(self, repository: Repository, branch: str) -> str | None:
        mirror = await self.mirror(repository)
        return await mirror.head(branch)

    async def ancestor(self, repository: Repository, commit: str) -> str | None:
        mirror = await self.mirror(repository)
        await mirror.fill(commit)
        return await mirror.git.ask("merge-base", repository.base, commit)

    async def merge(self, repository: Repository, ours: str, theirs: str, ancestor: str | None = None) -> Merge:
        return await merge.merge(await self.mirror(repository), self._blobs, ours, theirs, ancestor)

    async def paths(self, repository: Repository) -> list[str]:
        mirror = await self.mirror(repository)
        return list(await mirror.entries())

    async def read(self, repository: Repository, paths: Sequence[str]) -> dict[str, str]:
        mirror = await self.mirror(repository)
        return await mirror.read(paths)

    async def pin(self, connection: str, name: str, host: CodeHost, base: str | None) -> Repository:
        """A code host's repository, at the tip of a branch."""
        branch = base or await host.default_branch(name)
        location = host.clone_url(name)
        unpinned = Repository(location=location, base="", base_name=branch, connection=connection, name=name)
        git = Git(Path("/"), as_user=True, config=await self._credentials(unpinned), retry_outages=True)
        tip = await tip_of(git, location, branch)
        if not tip:
            raise BadInput(f"{name} has no branch '{one_line(branch)}'. Push a first commit, or name another base.")
        return unpinned.but(base=tip)

    async def try_pushing(self, repository: Repository) -> None:
        """Makes a dry-run push, for which the server checks the right to push."""
        mirror = await self.mirror(repository)
        git = await mirror.remote()
        await git("push", "--quiet", "--dry-run", repository.location, f"{repository.base}:refs/heads/forge-doctor")
