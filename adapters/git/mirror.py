"""Forge's own bare copy of a repository. It is a cache: any worker that can reach the source can refill it."""

import shutil
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from filelock import AsyncFileLock

from adapters.git.command import Git, object_format
from adapters.home import subfolder
from contracts.errors import InfrastructureError
from contracts.run import Repository
from contracts.values import digest_of

SUBMODULE = "160000"

GitAuthentication = Callable[[Repository], Awaitable[Mapping[str, str]]]  # as git settings


class TreeEntry(NamedTuple):
    mode: str
    object_id: str


class Mirror:
    def __init__(self, home: Path, repository: Repository, credentials: GitAuthentication) -> None:
        self.repository = repository
        self._credentials = credentials
        name = digest_of(f"{object_format(repository.base)} {repository.location}")[:24]
        self.folder = subfolder(home, "repositories") / f"{name}.git"
        self.git = Git(self.folder, env={"GIT_DIR": str(self.folder)})

    async def remote(self) -> Git:
        """A git that can reach the source repository, with a freshly read credential."""
        config = await self._credentials(self.repository)
        return Git(self.folder, as_user=True, config=config, env=self.git.env, retry_outages=bool(config))

    async def fill(self, commit: str | None = None) -> "Mirror":
        base = commit or self.repository.base
        ref = f"refs/forge/{base}"
        async with AsyncFileLock(f"{self.folder}.lock"):
            if await self.git.ask("rev-parse", "--verify", "--quiet", ref):
                return self
            await self._prepare()
            fetch = ("fetch", "--quiet", "--no-tags", "--update-shallow", "--no-write-fetch-head")
            wanted = ("--", self.repository.location, f"{base}:{ref}")
            remote = await self.remote()
            try:
                if remote.retry_outages:
                    await remote(*fetch, *wanted)
                elif await remote.ask(*fetch, *wanted) is None:
                    await remote(*fetch, "--depth=1", *wanted)  # a partial clone lacks older files
            except InfrastructureError as error:
                remedy = f"Make sure that {self.repository.location} is reachable and has commit {base[:12]}."
                raise InfrastructureError(f"{error} {remedy}") from error
        return self

    async def head(self, branch: str) -> str | None:
        return await tip_of(await self.remote(), self.repository.location, branch)

    async def entries(self) -> dict[str, TreeEntry]:
        entries = {}
        for record in await self.git.records("ls-tree", "-r", "-z", self.repository.base):
            fields, path = record.split("\t", 1)
            mode, _, object_id = fields.split()
            entries[path] = TreeEntry(mode, object_id)
        return entries

    async def read(self, paths: Sequence[str], max_bytes: int = 200_000) -> dict[str, str]:
        texts = {}
        for path in paths:
            name = f"{self.repository.base}:{path}"
            size = await self.git.ask("cat-file", "-s", name)
            if size and int(size) <= max_bytes:
                texts[path] = (await self.git("cat-file", "blob", name)).decode("utf-8-sig", errors="replace")
        return texts

    async def _prepare(self) -> None:
        if await self.git.ask("rev-parse", "--git-dir") is None:
            shutil.rmtree(self.folder, ignore_errors=True)
            algorithm = f"--object-format={object_format(self.repository.base)}"
            await Git(self.folder.parent)("init", "--quiet", "--bare", "--template=", algorithm, str(self.folder))
        for stale_lock in (*self.folder.glob("*.lock"), *self.folder.glob("refs/forge/*.lock")):
            stale_lock.unlink()


async def tip_of(git: Git, location: str, branch: str) -> str | None:
    ref = f"refs/heads/{branch}"
    listed = await git.line("ls-remote", location, ref)
    return next((commit for commit, name in map(str.split, listed.splitlines()) if name == ref), None)
