"""One attempt's checkout: the base commit with a snapshot laid over it."""

import asyncio
import os
import shutil
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath

from pathspec import GitIgnoreSpec

from adapters.dependency_files import is_dependency_file
from adapters.git import capture, files, metadata, snapshots
from adapters.git.command import Git, object_format
from adapters.git.files import File
from adapters.git.mirror import SUBMODULE, Mirror, TreeEntry
from adapters.home import subfolder
from common.text import Redactor, one_line, storable
from contracts.errors import ToolError
from contracts.ports.sandbox import WORKSPACE, Mount
from contracts.ports.store import Blobs
from contracts.ports.workspace import SKILLS, Capture, FileVersion, Snapshot
from contracts.settings.workbench import WorkspaceSettings
from contracts.values import digest_of

MAX_PATH_CHARS = 1000

_STATUS = (
    "status",
    "--porcelain",
    "-z",
    "--no-renames",
    "--untracked-files=all",
    "--ignored=matching",
    "--ignore-submodules=all",
)


class GitWorkspace:
    def __init__(
        self, folder: Path, mirror: Mirror, blobs: Blobs, settings: WorkspaceSettings, redact: Redactor
    ) -> None:
        self.root = folder / "tree"
        self.home = subfolder(folder, "home")
        self._mirror = mirror
        self._blobs = blobs
        self._settings = settings
        self._redact = redact
        self._git = Git(self.root, env={"GIT_DIR": str(self.root / ".git"), "GIT_WORK_TREE": str(self.root)})
        self._frozen = GitIgnoreSpec.from_lines(settings.frozen_paths)
        self._algorithm = object_format(mirror.repository.base)
        self.base: Mapping[str, TreeEntry] = {}
        self._current = Snapshot(version=1, files={})
        self._kept_out: Collection[str] = ()
        self._written: set[str] = set()  # located for writing since the last capture
        self._filters: dict[str, str] = {}

    async def check_out(self, snapshot: str | None) -> None:
        self.base = await self._mirror.entries()
        await metadata.create(self.root, self._mirror)
        self.keep_out(())
        await self._git("read-tree", "--reset", "-u", self._mirror.repository.base)
        self._current = await snapshots.load(self._blobs, snapshot)
        await self._restore(self._current.files, self._current.files)

    @property
    def changed_paths(self) -> Sequence[str]:
        return sorted(self._current.files)

    @property
    def set_up_on(self) -> str | None:
        return self._current.set_up_on

    def dependencies_changed(self) -> tuple[str, ...]:
        return tuple(filter(is_dependency_file, _differing(self._current.as_set_up, self._current.files)))

    async def mark_set_up(self, snapshot: str) -> None:
        await self.capture()
        declared = {path: version for path, version in self._current.files.items() if is_dependency_file(path)}
        await self._adopt(self._current.but(set_up_on=snapshot, as_set_up=declared))

    def keep_out(self, paths: Collection[str]) -> None:
        """Excludes setup's output from every snapshot, whether or not git ignores it."""
        self._kept_out = paths
        metadata.exclude(self.root, self.base, paths)

    async def untracked(self) -> list[str]:
        """What is in neither the base nor the snapshot, ignored or not. A folder that is wholly new is one path."""
        known = {".", *(each for path in (*self.base, *self._current.files) for each in _prefixes(path))}
        found = (record[3:] for record in await self._git.records(*_STATUS) if storable(record) == record)
        outermost = (next((each for each in _prefixes(path) if each not in known), None) for path in found)
        return sorted(set(filter(None, outermost)))

    def mounts(self, *, writable: bool) -> list[Mount]:
        skills = [Mount(Path(self._settings.skills_path), SKILLS)] if self._settings.skills_path else []
        return [
            Mount(self.root, WORKSPACE, writable),
            Mount(self.root / ".git", f"{WORKSPACE}/.git"),
            Mount(self._mirror.folder / "objects", f"/{metadata.BASE_OBJECTS}"),
            *skills,
        ]

    def disposable_git_folder(self) -> Mount:
        """Install scripts write git hooks, and fail if they cannot. Host git never looks at this copy."""
        copy = self.root.with_name("disposable-git")
        files.remove(copy)
        shutil.copytree(self.root / ".git", copy)
        return Mount(copy, f"{WORKSPACE}/.git", writable=True)

    def locate(self, path: str) -> Path:
        if "\0" in path or len(path) > MAX_PATH_CHARS:
            raise ToolError(f"A path can hold no NUL and {MAX_PATH_CHARS:,} characters at most.")
        root = self.root
        given = PurePosixPath(path)
        if given.is_relative_to(WORKSPACE):  # as commands print it
            given = given.relative_to(WORKSPACE)
        elif given.is_relative_to(SKILLS) and self._settings.skills_path:
            root = Path(self._settings.skills_path).resolve()
            given = given.relative_to(SKILLS)
        real = Path(os.path.realpath(root / given))
        if not real.is_relative_to(root):
            raise ToolError(f"'{one_line(path)}' leads outside the repository. Use a path relative to its root.")
        if ".git" in str(real.relative_to(root)).lower().split("/"):
            raise ToolError(f"'{one_line(path)}' is in git's own folder, which is out of bounds.")
        return real

    async def locate_for_writing(self, path: str) -> Path:
        real = self.locate(path)
        if real == self.root or not real.is_relative_to(self.root):
            raise ToolError(f"'{one_line(path)}' is not a file of the repository.")
        relative = real.relative_to(self.root).as_posix()
        refusals = await self.refusals([relative])
        for reason in refusals.values():
            raise ToolError(f"'{one_line(path)}' cannot be changed: {reason}.")
        self._written.add(relative)
        return real

    async def files(self) -> list[str]:
        listed = await self._git.records("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        deleted = {path for path, version in self._current.files.items() if version is None}
        return sorted(set(listed) - deleted)

    async def refusals(self, paths: Sequence[str]) -> dict[str, str]:
        reasons = dict.fromkeys(self._frozen.match_files(paths), "it is frozen by workspace.frozen_paths")
        for path in paths:
            for folder in _prefixes(path):
                if folder in self.base and self.base[folder].mode == SUBMODULE:
                    reasons[path] = f"it is in the submodule {folder}, and Forge does not change submodules"
        unknown = [path for path in paths if path not in self._filters]
        if self._has_attributes and unknown:
            stdin = os.fsencode("".join(f"{path}\0" for path in unknown))
            answers = await self._git.records("check-attr", "--cached", "-z", "--stdin", "filter", stdin=stdin)
            self._filters |= zip(answers[::3], answers[2::3], strict=True)
        for path in paths:
            value = self._filters.get(path)
            if value in ("lfs", "git-crypt"):
                reasons[path] = f"it is stored through the {value} filter, which Forge does not run"
        return reasons

    async def capture(self, *, only_written: bool = False) -> Capture:
        status = await self._status(only_written=only_written)
        changed, held_back = capture.classify_changes(self.root, status, self.base, await self._size_limit(status))
        held_back |= dict.fromkeys(
            capture.non_empty_submodules(self.root, self._submodules), "it is inside a submodule"
        )
        found = await asyncio.to_thread(self._read_changes, changed)
        for path in [path for path, file in found.items() if file and self._redact.finds(file.content)]:
            held_back[path] = "it holds the value of a secret that the settings name"
            del found[path]
        versions = {path: _version(file) for path, file in found.items()}
        # A file that can no longer be kept stays as it last was, rather than losing its earlier edits.
        versions |= {path: self._current.files[path] for path in held_back.keys() & self._current.files.keys()}
        differing = _differing(versions, self._current.files)
        refused = await self.refusals(differing)
        await self._restore(refused, self._current.files)
        for path in differing:
            file = found.get(path)
            if file and path not in refused:
                await self._blobs.put(file.content)
        kept = {path: version for path, version in versions.items() if path not in refused}
        kept |= {path: self._current.files[path] for path in refused.keys() & self._current.files.keys()}
        await self._adopt(self._current.but(files=kept))
        return Capture(digest_of(self._current.canonical()), capture.describe(held_back), capture.describe(refused))

    async def undo_edits(self) -> None:
        changed = {record[3:].rstrip("/") for record in await self._git.records(*_STATUS) if record[0] != "!"}
        await self._restore((changed - set(self._kept_out)) | self._current.files.keys(), self._current.files)

    async def _status(self, *, only_written: bool) -> list[str]:
        """The changes against the base, as records of `git status --porcelain`."""
        written = self._written
        self._written = set()
        # `git status` looks at every file. Only a new path needs it, since git may ignore that path.
        if only_written and all(self._is_plain(path) for path in written):
            changes = {**self._current.files, **dict.fromkeys(written, True)}
            return [f" {'M' if exists else 'D'} {path}" for path, exists in sorted(changes.items())]
        records = await self._git.records(*_STATUS)
        return [record for record in records if record[3:].rstrip("/") not in self._kept_out]

    async def _adopt(self, snapshot: Snapshot) -> None:
        snapshot = snapshot if snapshot.files else Snapshot(version=1, files={})
        if snapshot != self._current:
            await snapshots.save(self._blobs, snapshot)
            self._current = snapshot

    async def _size_limit(self, status: Sequence[str]) -> int:
        """A large file that the repository already has may be edited or moved."""
        limit = self._settings.max_changed_file_bytes
        paths = [record[3:] for record in status if record[0] != "!"]
        if all(files.size_of(self.root, path) <= limit for path in paths):
            return limit
        objects = "".join(f"{self.base[path].object_id}\n" for path in paths if path in self.base)
        sizes = await self._git.line("cat-file", "--batch-check=%(objectsize)", stdin=objects.encode())
        return limit + max((int(size) for size in sizes.splitlines() if size.isdigit()), default=0)

    def _is_plain(self, path: str) -> bool:
        return (path in self.base or path in self._current.files) and not path.endswith(".gitignore")

    @cached_property
    def _has_attributes(self) -> bool:
        return any(path.endswith(".gitattributes") for path in self.base)

    @cached_property
    def _submodules(self) -> list[str]:
        return [path for path, entry in self.base.items() if entry.mode == SUBMODULE]

    def _read_changes(self, paths: Iterable[str]) -> dict[str, File | None]:
        found = {}
        for path in paths:
            status = files.status_of(self.root, path)
            file = files.read(self.root, path, status) if status else None
            entry = TreeEntry(file.mode, file.object_id(self._algorithm)) if file else None
            if entry != self.base.get(path):
                found[path] = file
        return found

    async def _restore(self, paths: Iterable[str], changes: Mapping[str, FileVersion | None]) -> None:
        """Deletions first, since a file may take the place of a folder."""
        wanted = {path: await self._stored(path, changes) for path in paths}
        for path in sorted(wanted, key=lambda path: wanted[path] is not None):
            files.write(self.root, path, wanted[path])

    async def _stored(self, path: str, changes: Mapping[str, FileVersion | None]) -> File | None:
        if path in changes:
            version = changes[path]
            return File(version.mode, await self._blobs.get(version.content)) if version else None
        entry = self.base.get(path)
        if entry is None or entry.mode == SUBMODULE:
            return None
        return File(files.mode_of(entry.mode), await self._git("cat-file", "blob", entry.object_id))


def _prefixes(path: str) -> list[str]:
    """The path's folders from the root down, and then the path."""
    return [str(each) for each in (*reversed(PurePosixPath(path).parents), PurePosixPath(path))]


def _differing(one: Mapping[str, FileVersion | None], other: Mapping[str, FileVersion | None]) -> list[str]:
    return [path for path in sorted({*one, *other}) if (path in one, one.get(path)) != (path in other, other.get(path))]


def _version(file: File | None) -> FileVersion | None:
    return FileVersion(mode=file.mode, content=digest_of(file.content)) if file else None
