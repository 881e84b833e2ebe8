"""Forge's own bare copy of a repository. Any worker can refill it, while the source still has the commits."""

import shlex
import shutil
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from cachetools import LRUCache
from filelock import AsyncFileLock

from adapters import caches
from adapters.git.command import Git, object_format
from adapters.git.objects import read_blobs
from adapters.home import subfolder
from contracts.errors import ForgeError, InfrastructureError
from contracts.run import Repository
from contracts.values import digest_of

SUBMODULE = "160000"
MAX_READ_BYTES = 200_000
LISTINGS_KEPT = 4  # one of 100,000 files takes about 30 MB

FETCH = ("fetch", "--quiet", "--no-tags", "--update-shallow", "--no-write-fetch-head")
_CLONED_REFS = ("+refs/heads/*:refs/remotes/origin/*", "+refs/tags/*:refs/tags/*")

GitAuthentication = Callable[[Repository], Awaitable[Mapping[str, str]]]  # as git settings


class TreeEntry(NamedTuple):
    mode: str
    object_id: str


# By the id of a commit or a tree. An id stands for its content, so a listing holds in any mirror, for ever.
_listings: LRUCache[str, Mapping[str, TreeEntry]] = LRUCache(LISTINGS_KEPT)


def mirror_folder(home: Path, repository: Repository) -> Path:
    name = digest_of(f"{object_format(repository.base)} {repository.location}")[:24]
    return subfolder(home, "repositories") / f"{name}.git"


class Mirror:
    """The clean-up leaves the folder alone for as long as this object lives."""

    def __init__(self, home: Path, repository: Repository, credentials: GitAuthentication) -> None:
        self.repository = repository
        self._credentials = credentials
        self.folder = mirror_folder(home, repository)
        caches.hold(self.folder, self)
        self.git = Git(self.folder, env={"GIT_DIR": str(self.folder)})

    async def remote(self, source: Repository | None = None) -> Git:
        """A git that can reach the source repository, with a freshly read credential."""
        config = await self._credentials(source or self.repository)
        return Git(self.folder, as_user=True, config=config, env=self.git.env, retry_outages=bool(config))

    async def has(self, commit: str) -> bool:
        """Nearly every use of the mirror asks this, so git is started only if the files leave a doubt."""
        ref = f"refs/forge/{commit}"
        prefixes = {"HEAD": b"ref: refs/", "config": b"[", ref: f"{commit}\n".encode()}
        with suppress(OSError):
            is_intact = all((self.folder / name).read_bytes().startswith(prefix) for name, prefix in prefixes.items())
            if is_intact and (self.folder / "objects").is_dir():
                return True
        return bool(await self.git.ask("rev-parse", "--verify", "--quiet", ref))

    async def fill(self, commit: str | None = None) -> "Mirror":
        commit = commit or self.repository.base
        if not await self.has(commit):
            try:
                await self.fetch(commit, self.repository)
            except InfrastructureError as error:
                remedy = f"Make sure that {self.repository.location} is reachable and has commit {commit[:12]}."
                is_partial = "promisor" in str(error) or "lazy fetching" in str(error)
                raise InfrastructureError(self._partial_clone if is_partial else f"{error} {remedy}") from error
            await self.refresh_refs()
        return self

    async def fetch(self, commit: str, source: Repository) -> None:
        """`source` is the repository itself, or one of its submodules."""
        wanted = ("--", source.location, f"{commit}:refs/forge/{commit}")
        async with AsyncFileLock(f"{self.folder}.lock"):
            await self._prepare()
            remote = await self.remote(source)
            if remote.retry_outages:
                await remote(*FETCH, *wanted)
            elif await remote.ask(*FETCH, *wanted) is None:
                await remote(*FETCH, "--depth=1", *wanted)  # a partial clone lacks older files
                if source == self.repository:
                    (self.folder / "history-cut").touch()

    async def refresh_refs(self) -> None:
        """Fetches the branches and tags. If the source cannot give them now, the earlier ones stay."""
        cut = self.folder / "history-cut"
        options = ["--prune", *(["--unshallow"] if cut.exists() and (self.folder / "shallow").exists() else [])]
        async with AsyncFileLock(f"{self.folder}.lock"):
            with suppress(ForgeError):
                self._remove_stale_locks()
                remote = await self.remote()
                await remote(*FETCH, *options, "--", self.repository.location, *_CLONED_REFS)
                cut.unlink(missing_ok=True)

    async def refs(self) -> dict[str, str]:
        """The refs that a clone would have, by name."""
        listed = await self.git.line("for-each-ref", "--format=%(refname) %(objectname)", "refs/remotes", "refs/tags")
        return dict(line.partition(" ")[::2] for line in listed.split("\n") if line)

    @property
    def gaps(self) -> list[str]:
        """What a real clone would have and this mirror lacks."""
        is_cut = (self.folder / "history-cut").exists()
        return [f"The workspace has no history and no tags. {self._partial_clone}"] if is_cut else []

    async def commit_on(self, parent: str, tree: str) -> str:
        """A commit that is never delivered."""
        git = replace(self.git, config={"user.name": "Forge", "user.email": "forge@localhost"})
        return await git.line("commit-tree", tree, "-p", parent, "-m", "The change")

    async def head(self, branch: str) -> str | None:
        return await tip_of(await self.remote(), self.repository.location, branch)

    async def entries(self, tree: str | None = None) -> Mapping[str, TreeEntry]:
        """Everything in a tree or a commit, by path. The default is the base. `tree` must not be a ref, which moves."""
        tree = tree or self.repository.base
        if tree not in _listings:
            entries = {}
            for record in await self.git.records("ls-tree", "-r", "-z", tree):
                fields, path = record.split("\t", 1)
                mode, _, object_id = fields.split()
                entries[path] = TreeEntry(mode, object_id)
            _listings[tree] = entries
        return _listings[tree]

    async def read(self, paths: Sequence[str]) -> dict[str, str]:
        """The text of each file of at most MAX_READ_BYTES in the base commit. Paths are spelt as git lists them."""
        if not paths:
            return {}
        git = self.git.with_env(GIT_LITERAL_PATHSPECS="1")
        small = {}
        for record in await git.records("ls-tree", "--long", "-z", self.repository.base, "--", *paths):
            fields, path = record.split("\t", 1)
            _, _, object_id, size = fields.split()
            if size.isdigit() and int(size) <= MAX_READ_BYTES:  # a folder has no size, nor has a lost object
                small[path] = object_id
        contents = await read_blobs(git, small.values())
        return {path: contents[small[path]].decode("utf-8-sig", errors="replace") for path in paths if path in small}

    async def _prepare(self) -> None:
        if await self.git.ask("rev-parse", "--git-dir") is None:
            shutil.rmtree(self.folder, ignore_errors=True)
            algorithm = f"--object-format={object_format(self.repository.base)}"
            await Git(self.folder.parent)("init", "--quiet", "--bare", "--template=", algorithm, str(self.folder))
        self._remove_stale_locks()

    def _remove_stale_locks(self) -> None:
        for stale_lock in (*self.folder.glob("*.lock"), *self.folder.glob("refs/**/*.lock")):
            stale_lock.unlink()

    @property
    def _partial_clone(self) -> str:
        command = f"git -C {shlex.quote(self.repository.location)} fetch --refetch --no-filter"
        return f"The repository is a partial clone that lacks files. Fetch them with `{command}`."


async def tip_of(git: Git, location: str, branch: str) -> str | None:
    ref = f"refs/heads/{branch}"
    listed = await git.line("ls-remote", location, ref)
    return next((commit for commit, name in map(str.split, listed.splitlines()) if name == ref), None)
