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

Credentials = Callable[[Repository], Awaitable[Mapping[str, str]]]  # as git settings


class TreeEntry(NamedTuple):
    mode: str
    object_id: str


class Mirror:
    def __init__(self, home: Path, repository: Repository, credentials: Credentials) -> None:
        self.repository, self._credentials = repository, credentials
        name = digest_of(f"{object_format(repository.base)} {repository.location}")[:24]
        self.folder = subfolder(home, "repositories") / f"{name}.git"
        self.git = Git(self.folder, env={"GIT_DIR": str(self.folder)})

    async def remote(self) -> Git:
        """For talking to the source, with a credential that is fetched now."""
        config = await self._credentials(self.repository)
        return Git(self.folder, as_user=True, config=config, env=self.git.env, patient=bool(config))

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
                if remote.patient:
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
        listed = (
            record.split("\t", 1) for record in await self.git.records("ls-tree", "-r", "-z", self.repository.base)
        )
        return {path: TreeEntry(about.split()[0], about.split()[2]) for about, path in listed}

    async def read(self, paths: Sequence[str], max_bytes: int = 200_000) -> dict[str, str]:
        texts = {}
        for path in paths:
            name = f"{self.repository.base}:{path}"
            if int(await self.git.ask("cat-file", "-s", name) or max_bytes + 1) <= max_bytes:
                texts[path] = (await self.git("cat-file", "blob", name)).decode("utf-8-sig", errors="replace")
        return texts

    async def _prepare(self) -> None:
        if await self.git.ask("rev-parse", "--git-dir") is None:
            shutil.rmtree(self.folder, ignore_errors=True)
            algorithm = f"--object-format={object_format(self.repository.base)}"
            await Git(self.folder.parent)("init", "--quiet", "--bare", "--template=", algorithm, str(self.folder))
        for left_by_a_crash in (*self.folder.glob("*.lock"), *self.folder.glob("refs/forge/*.lock")):
            left_by_a_crash.unlink()


async def tip_of(git: Git, location: str, branch: str) -> str | None:
    ref = f"refs/heads/{branch}"
    listed = await git.line("ls-remote", location, ref)
    return next((commit for commit, name in map(str.split, listed.splitlines()) if name == ref), None)
