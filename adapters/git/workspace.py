"""One attempt's checkout: the base commit with a snapshot laid over it."""

import asyncio
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath

from pathspec import GitIgnoreSpec

from adapters.git import capture, files, snapshots
from adapters.git.command import Git, object_format
from adapters.git.files import File
from adapters.git.mirror import SUBMODULE, Entry, Mirror
from contracts.errors import ToolError
from contracts.sandbox import WORKSPACE, Mount
from contracts.settings import WorkspaceSettings
from contracts.store import Blobs
from contracts.text import Redactor, one_line
from contracts.values import digest_of
from contracts.workspace import SKILLS, UNCHANGED, Capture, FileVersion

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
        self._mirror, self._blobs, self._settings, self._redact = mirror, blobs, settings, redact
        self._git = Git(self.root, env={"GIT_DIR": str(self.root / ".git"), "GIT_WORK_TREE": str(self.root)})
        self._frozen = GitIgnoreSpec.from_lines(settings.frozen_paths)
        self._algorithm = object_format(mirror.repository.base)
        self._base: Mapping[str, Entry] = {}
        self._opened_with: Mapping[str, FileVersion | None] = {}
        self._changes: Mapping[str, FileVersion | None] = {}
        self._snapshot = UNCHANGED

    async def check_out(self, snapshot: str | None) -> None:
        self._base = await self._mirror.entries()
        await Git(self.root.parent)("init", "--quiet", "--template=", f"--object-format={self._algorithm}", "tree")
        self._configure()
        await self._git("read-tree", "--reset", "-u", self._mirror.repository.base)
        self._opened_with = self._changes = await snapshots.load(self._blobs, snapshot)
        self._snapshot = snapshot or UNCHANGED
        await self._restore(self._changes, self._changes)

    def mounts(self, *, writable: bool) -> list[Mount]:
        skills = [Mount(Path(self._settings.skills_path), SKILLS)] if self._settings.skills_path else []
        return [
            Mount(self.root, WORKSPACE, writable),
            Mount(self.root / ".git", f"{WORKSPACE}/.git"),
            Mount(self._mirror.folder / "objects", "/base-objects"),
            *skills,
        ]

    def locate(self, path: str) -> Path:
        if "\0" in path or len(path) > MAX_PATH_CHARS:
            raise ToolError(f"A path can hold no NUL and {MAX_PATH_CHARS:,} characters at most.")
        root, given = self.root, PurePosixPath(path)
        if given.is_relative_to(WORKSPACE):  # as commands print it
            given = given.relative_to(WORKSPACE)
        elif given.is_relative_to(SKILLS) and self._settings.skills_path:
            root, given = Path(self._settings.skills_path).resolve(), given.relative_to(SKILLS)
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
        for reason in (await self.refusals([real.relative_to(self.root).as_posix()])).values():
            raise ToolError(f"'{one_line(path)}' cannot be changed: {reason}.")
        return real

    async def files(self) -> list[str]:
        listed = await self._git.records("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        deleted = {path for path, version in self._changes.items() if version is None}
        return sorted(set(listed) - deleted)

    async def refusals(self, paths: Sequence[str]) -> dict[str, str]:
        reasons = dict.fromkeys(self._frozen.match_files(paths), "it is frozen by workspace.frozen_paths")
        for path in paths:
            for folder in map(str, (PurePosixPath(path), *PurePosixPath(path).parents)):
                if folder in self._base and self._base[folder].mode == SUBMODULE:
                    reasons[path] = f"it is in the submodule {folder}, and Forge does not change submodules"
        if paths and self._has_attributes:
            stdin = os.fsencode("".join(f"{path}\0" for path in paths))
            answers = await self._git.records("check-attr", "--cached", "-z", "--stdin", "filter", stdin=stdin)
            for path, value in zip(answers[::3], answers[2::3], strict=True):
                if value in ("lfs", "git-crypt"):
                    reasons[path] = f"it is stored through the {value} filter, which Forge does not run"
        return reasons

    async def capture(self) -> Capture:
        status = await self._git.records(*_STATUS)
        changed, held_back = capture.sort_changes(self.root, status, self._base, self._settings.max_changed_file_bytes)
        found = await asyncio.to_thread(self._read_changes, changed)
        for path in [path for path, file in found.items() if file and self._redact.finds(file.content)]:
            held_back[path] = "it holds the value of a secret that the settings name"
            del found[path]
        versions = {path: _version(file) for path, file in found.items()}
        # A file that can no longer be kept stays as it last was, rather than losing its earlier edits.
        versions |= {path: self._changes[path] for path in held_back.keys() & self._changes.keys()}
        differing = [
            path for path in sorted({*versions, *self._changes}) if versions.get(path, 0) != self._changes.get(path, 0)
        ]
        refused = await self.refusals(differing)
        await self._restore(refused, self._changes)
        for path in differing:
            if path not in refused and (file := found.get(path)):
                await self._blobs.put(file.content)
        kept = {path: version for path, version in versions.items() if path not in refused}
        kept |= {path: self._changes[path] for path in refused.keys() & self._changes.keys()}
        if kept != self._changes:
            self._snapshot, self._changes = await snapshots.save(self._blobs, kept), kept
        return Capture(self._snapshot, capture.describe(held_back), capture.describe(refused))

    async def undo_edits(self) -> None:
        status = await self._git.records(*_STATUS)
        tracked = {record[3:] for record in status if record[3:] in self._base}
        await self._restore(tracked | self._opened_with.keys(), self._opened_with)

    @property
    def _has_attributes(self) -> bool:
        return any(path.endswith(".gitattributes") for path in self._base)

    def _configure(self) -> None:
        git_folder = self.root / ".git"
        (git_folder / "info").mkdir(exist_ok=True)
        (git_folder / "HEAD").write_text(f"{self._mirror.repository.base}\n")
        # One relative path finds the objects both here, through this link, and in the sandbox, at the mount.
        (self.root.parent / "base-objects").symlink_to(self._mirror.folder / "objects")
        (git_folder / "objects/info/alternates").write_text("../../../base-objects\n")
        if (shallow := self._mirror.folder / "shallow").exists():
            (git_folder / "shallow").write_bytes(shallow.read_bytes())
        # The files are the blobs' own bytes, so what is verified is exactly what is committed.
        (git_folder / "info/attributes").write_text("* -text -eol -ident -working-tree-encoding\n")
        built = ["/target/"] if "Cargo.toml" in self._base else []
        (git_folder / "info/exclude").write_text("\n".join([*capture.BY_PRODUCTS, *built, ""]))

    def _read_changes(self, paths: Iterable[str]) -> dict[str, File | None]:
        found = {}
        for path in paths:
            status = files.status_of(self.root, path)
            file = files.read(self.root, path, status) if status else None
            if (Entry(file.mode, file.object_id(self._algorithm)) if file else None) != self._base.get(path):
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
        entry = self._base.get(path)
        if entry is None or entry.mode == SUBMODULE:
            return None
        return File(files.mode_of(entry.mode), await self._git("cat-file", "blob", entry.object_id))


def _version(file: File | None) -> FileVersion | None:
    return FileVersion(mode=file.mode, content=digest_of(file.content)) if file else None
