"""One attempt's checkout, as the file tools and the workbench use it."""

import asyncio
import stat
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from adapters import dependency_files
from adapters.dependency_files import is_dependency_file, is_lock_file
from adapters.home import subfolder
from adapters.workspace import git_folder
from adapters.workspace.checkout import BASE_OBJECTS
from adapters.workspace.clone import Clone
from adapters.workspace.recorder import Recorder, differing
from adapters.workspace.status import Status
from adapters.workspace.tree import Tree, prefixes
from common.text import Redactor, one_line, storable
from common.textfile import sniff
from contracts.errors import ToolError
from contracts.ports.sandbox import OUTPUT, WORKSPACE, Mount
from contracts.ports.store import Blobs
from contracts.ports.workspace import SKILLS, Capture, DependencyChange, Entry, Snapshot
from contracts.settings.workbench import WorkspaceSettings

MAX_PATH_CHARS = 1000
MAX_MANIFEST_CHARS = 1_000_000


class GitWorkspace:
    def __init__(
        self, clone: Clone, snapshot: Snapshot, blobs: Blobs, settings: WorkspaceSettings, redact: Redactor
    ) -> None:
        self.folder = clone.folder
        self.tree = clone.checkout.tree
        self.base = clone.base
        self.gaps = clone.gaps
        # Where a running cell's view of the tree is, if that shows folders which the host's does not.
        self.view: Callable[[], Path | None] = lambda: None
        self._clone = clone
        self._blobs = blobs
        self._redact = redact
        self._status = Status(clone.checkout, clone.submodules, clone.base)
        self._recorder = Recorder(clone.checkout, clone.base, self._status, snapshot, blobs, settings, redact)
        self._read_only = {OUTPUT: Tree(subfolder(clone.folder, "output"))}
        if settings.skills_path:
            self._read_only[SKILLS] = Tree(Path(settings.skills_path))
        self.keep_out(())
        self._git_fingerprint = git_folder.fingerprint(self.tree)

    # Files

    def resolve(self, path: str) -> str:
        if "\0" in path or len(path) > MAX_PATH_CHARS:
            raise ToolError(f"A path can hold no NUL and {MAX_PATH_CHARS:,} characters at most.")
        if path == ".":
            return path
        seen_at, tree = self._tree_of(path)
        resolved = tree.resolve(PurePosixPath(path), seen_at)
        if resolved is None:
            remedy = f"Use a path relative to its root, or read a file that a command put in {OUTPUT}."
            raise ToolError(f"'{one_line(path)}' leads outside the repository. {remedy}")
        if ".git" in str(resolved).lower().split("/"):
            raise ToolError(f"'{one_line(path)}' is in git's own folder, which is out of bounds.")
        return str(resolved if seen_at == WORKSPACE else seen_at / resolved)

    def exists(self, path: str) -> bool:
        tree, inside = self._locate(self.resolve(path))
        return tree.status(inside) is not None

    def is_folder(self, path: str) -> bool:
        tree, inside = self._locate(self.resolve(path))
        status = tree.status(inside)
        return status is not None and stat.S_ISDIR(status.st_mode)

    def entries(self, path: str) -> list[Entry]:
        tree, inside = self._locate(self.resolve(path))
        try:
            return [entry for entry in tree.entries(inside) if entry.name != ".git"]
        except (FileNotFoundError, NotADirectoryError):
            raise ToolError(f"'{one_line(path)}' is not a directory. List its parent to see what is there.") from None

    def open(self, path: str, *, follow_links: bool = True) -> BinaryIO:
        tree, inside = self._locate(self.resolve(path) if follow_links else path)
        try:
            return tree.open(inside)
        except OSError as error:
            remedy = "Look around with list_directory or search."
            raise ToolError(f"'{one_line(path)}' cannot be read: {error.strerror}. {remedy}") from None

    def read_text(self, path: str, max_chars: int) -> str | None:
        with suppress(ToolError, OSError), self.open(path) as file:
            if encoding := sniff(file):
                return encoding.open_text(file).read(max_chars + 1)
        return None

    async def write(self, path: str, content: bytes) -> None:
        resolved = self.resolve(path)
        if resolved == "." or resolved.startswith("/"):
            raise ToolError(f"'{one_line(path)}' is not a file of the repository.")
        if reason := (await self.refusals([resolved])).get(resolved):
            raise ToolError(f"'{one_line(path)}' cannot be changed: {reason}.")
        self._tree_of(resolved)[1].overwrite(resolved, content)

    async def files(self) -> list[str]:
        listed = await self._clone.checkout.git.records("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        for submodule in self._clone.submodules:
            listed += [f"{submodule.path}/{path}" for path in await submodule.git.records("ls-files", "-z")]
        deleted = {path for path, version in self._recorder.snapshot.files.items() if version is None}
        return sorted(set(listed) - deleted - {submodule.path for submodule in self._clone.submodules})

    async def refusals(self, paths: Sequence[str]) -> dict[str, str]:
        return await self._recorder.refusals(paths)

    def _tree_of(self, path: str) -> tuple[str, Tree]:
        """Where commands see the folder that holds the path, and that folder."""
        for seen_at, tree in self._read_only.items():
            if f"{path}/".startswith(f"{seen_at}/"):
                return seen_at, tree
        view = self.view()
        return WORKSPACE, Tree(view) if view else self.tree

    def _locate(self, resolved: str) -> tuple[Tree, str]:
        seen_at, tree = self._tree_of(resolved)
        return tree, resolved.removeprefix(seen_at).lstrip("/")

    # Snapshots

    @property
    def changed_paths(self) -> Sequence[str]:
        return sorted(self._recorder.snapshot.files)

    async def watch(self) -> None:
        await self._status.watch()

    async def aclose(self) -> None:
        await self._status.stop_watching()

    async def capture(self, *, thorough: bool = True) -> Capture:
        capture = await self._recorder.capture(thorough=thorough)
        fingerprint = git_folder.fingerprint(self.tree)
        if fingerprint == self._git_fingerprint:
            return capture
        self._git_fingerprint = fingerprint
        try:
            packed = await asyncio.to_thread(git_folder.pack, self.tree, self._redact)
        except (git_folder.NotSaved, OSError) as error:
            return capture._replace(git_folder_problem=str(error))
        return capture._replace(git_folder=await self._blobs.put(packed))

    @property
    def has_stash(self) -> bool:
        with suppress(OSError):
            return self.tree.status(".git/logs/refs/stash") is not None
        return False

    async def restore_git_folder(self, digest: str) -> None:
        await asyncio.to_thread(git_folder.unpack, self.tree, await self._blobs.get(digest))
        self._git_fingerprint = git_folder.fingerprint(self.tree)

    async def undo_edits(self) -> None:
        await self._recorder.undo_edits()

    # Setup

    @property
    def set_up_on(self) -> str | None:
        return self._recorder.snapshot.set_up_on

    def dependencies_changed(self) -> tuple[str, ...]:
        snapshot = self._recorder.snapshot
        return tuple(filter(is_dependency_file, differing(snapshot.as_set_up, snapshot.files)))

    async def dependency_change(self) -> DependencyChange:
        versions = {}
        for path in filter(is_dependency_file, self.changed_paths):
            before = None
            if path in self.base and not is_lock_file(path):
                blob = await self._clone.checkout.git("cat-file", "blob", self.base[path].object_id)
                before = blob.decode("utf-8-sig", "replace")
            versions[path] = before, self.read_text(path, MAX_MANIFEST_CHARS)
        return dependency_files.compare(versions)

    async def edited(self) -> list[str]:
        codes = await self._clone.checkout.status("normal")
        tracked = [path for path, code in codes.items() if code not in ("??", "!!")]
        return sorted(storable(path) for path in tracked if not is_lock_file(path))

    @property
    def set_up_from_indexes(self) -> bool:
        return self._recorder.snapshot.set_up_from_indexes

    async def mark_set_up(self, digest: str, *, indexes_only: bool) -> None:
        await self._recorder.capture(thorough=True)
        snapshot = self._recorder.snapshot
        declared = {path: version for path, version in snapshot.files.items() if is_dependency_file(path)}
        await self._recorder.adopt(snapshot.but(set_up_on=digest, set_up_from_indexes=indexes_only, as_set_up=declared))

    @property
    def build_folders(self) -> list[str]:
        """Where Cargo builds."""
        manifests = [path for path in self.base if path.endswith("Cargo.toml")]
        folders = [path.removesuffix("Cargo.toml") + "target" for path in manifests]
        return [folder for folder in folders if folder not in self._status.tracked_folders and folder not in self.base]

    def keep_out(self, paths: Collection[str]) -> None:
        """Excludes setup's output from every snapshot, whether or not git ignores it."""
        self._status.kept_out = {*paths, *self.build_folders}
        self._clone.checkout.exclude(sorted(self._status.kept_out))

    async def untracked(self) -> list[str]:
        """What is in neither the base nor the snapshot, ignored or not. A folder that is wholly new is one path."""
        known = {*self.base, *self._status.tracked_folders}
        known.update(prefix for path in self._recorder.snapshot.files for prefix in prefixes(path))
        changed = await self._clone.checkout.status()
        found = {next((prefix for prefix in prefixes(path) if prefix not in known), "") for path in changed}
        for submodule in self._clone.submodules:
            codes = await submodule.status("normal")
            found.update(f"{submodule.path}/{path}".rstrip("/") for path in codes if codes[path] in ("??", "!!"))
        return sorted(path for path in found if path and storable(path) == path)

    def mounts(self, *, writable: bool) -> list[Mount]:
        """The first mount is the tree."""
        skills = [Mount(self._read_only[SKILLS].root, SKILLS)] if SKILLS in self._read_only else []
        objects = Mount((self.folder / BASE_OBJECTS).readlink(), f"/{BASE_OBJECTS}")
        return [Mount(self.tree.root, WORKSPACE, writable), objects, *skills]

    @property
    def host_git_folders(self) -> Mapping[str, Path]:
        """Git folders that hold no setting or hook of the agent's, by the path of the one that each stands for."""
        checkouts = (self._clone.checkout, *self._clone.submodules)
        return {str(PurePosixPath(each.path, ".git")): each.git_folder for each in checkouts}
