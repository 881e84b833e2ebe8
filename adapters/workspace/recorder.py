"""Turns a tree's changes into snapshots in the store, and puts back what may not be changed."""

import asyncio
from collections.abc import Collection, Iterable, Mapping, Sequence

from pathspec import GitIgnoreSpec

from adapters.git import snapshots
from adapters.git.command import newline_terminated, object_format
from adapters.git.mirror import SUBMODULE, TreeEntry
from adapters.workspace.attributes import Attributes
from adapters.workspace.capture import classify_changes, describe
from adapters.workspace.checkout import Checkout
from adapters.workspace.status import Status
from adapters.workspace.tree import prefixes
from common.text import Redactor
from contracts.ports.store import Blobs
from contracts.ports.workspace import IGNORED, Capture, File, FileVersion, Snapshot
from contracts.settings.workbench import WorkspaceSettings
from contracts.values import digest_of

# A change this small is read without a thread, and waits for the journal's commit.
SMALL_BYTES = 100_000
SMALL_FILES = 10

Versions = Mapping[str, FileVersion | None]


class Recorder:
    def __init__(
        self,
        checkout: Checkout,
        base: Mapping[str, TreeEntry],
        status: Status,
        snapshot: Snapshot,
        blobs: Blobs,
        settings: WorkspaceSettings,
        redact: Redactor,
    ) -> None:
        self.snapshot = snapshot
        self._checkout = checkout
        self._tree = checkout.tree
        self._base = base
        self._status = status
        self._blobs = blobs
        self._settings = settings
        self._redact = redact
        self._frozen = GitIgnoreSpec.from_lines(settings.frozen_paths)
        self._attributes = Attributes(checkout, base)
        self._attributes.notice(list(snapshot.files))
        self._status.changed = set(snapshot.files)
        self._held_back: dict[str, str] = {}  # path: reason
        self._digest = digest_of(snapshot.canonical())
        self._is_current = True  # False after a capture that failed half way
        self._unstored: list[bytes] = []

    async def capture(self, *, thorough: bool) -> Capture:
        was_current = self._is_current
        self._is_current = False
        touched = await self._status.refresh(thorough=thorough or not was_current)
        refused = {} if touched == set() else await self._record(touched)
        if thorough or sum(map(len, self._unstored)) > SMALL_BYTES:
            await self._store()
        self._is_current = True
        reasons = dict.fromkeys(self._status.ignored, IGNORED) | self._held_back
        reasons |= dict.fromkeys(self._status.changed_submodules, "it is inside a submodule")
        capture = Capture(self._digest, describe(reasons), describe(refused), unstored=tuple(self._unstored))
        self._unstored = []
        return capture

    async def adopt(self, snapshot: Snapshot) -> None:
        self._change_to(snapshot)
        await self._store()

    def _change_to(self, snapshot: Snapshot) -> None:
        snapshot = snapshot if snapshot.files else Snapshot(version=1, files={})
        if snapshot != self.snapshot:
            content = snapshot.canonical().encode()
            self._unstored.append(content)
            self._digest = digest_of(content)
            self.snapshot = snapshot

    async def _store(self) -> None:
        for content in self._unstored:
            await self._blobs.put(content)
        self._unstored = []

    async def undo_edits(self) -> None:
        await self._status.refresh(thorough=True)
        await self._restore({path.rstrip("/") for path in self._status.changed} | self.snapshot.files.keys())

    async def refusals(self, paths: Sequence[str]) -> dict[str, str]:
        reasons = dict.fromkeys(self._frozen.match_files(paths), "it is frozen by workspace.frozen_paths")
        for path in paths:
            for folder in prefixes(path):
                if folder in self._base and self._base[folder].mode == SUBMODULE:
                    reasons[path] = f"it is in the submodule {folder}, and Forge does not change submodules"
        for path, name in (await self._attributes.filters(paths)).items():
            if name in ("lfs", "git-crypt"):
                reasons[path] = f"it is stored through the {name} filter, which Forge does not run"
        return reasons

    async def _record(self, touched: Collection[str] | None) -> dict[str, str]:
        """Returns the paths whose changes were refused and undone, with the reasons."""
        recorded = self.snapshot.files
        sizes = {path: self._tree.size(path) for path in self._status.changed}
        kept, held_back = classify_changes(sizes, self._base, await self._size_limit(sizes))
        untouched = set() if touched is None else recorded.keys() - touched - self._held_back.keys()
        found = await self._read({path: sizes[path] or 0 for path in kept if path not in untouched})
        self._status.changed -= set(kept) - untouched - found.keys()
        for path in [path for path, file in found.items() if file and self._redact.finds(file.content)]:
            held_back[path] = "it holds the value of a secret that the settings name"
            del found[path]

        # A file that can no longer be kept stays as it last was, rather than losing its earlier edits.
        as_before = untouched.intersection(kept) | (held_back.keys() & recorded.keys())
        versions = {path: recorded[path] for path in as_before}
        versions |= {path: _version(file) for path, file in found.items()}
        changed = differing(versions, recorded)
        refused = await self.refusals(changed)
        await self._restore(refused)
        for path in changed:
            if path in refused:
                versions.pop(path, None)
            elif file := found.get(path):
                self._unstored.append(file.content)
        versions |= {path: recorded[path] for path in refused.keys() & recorded.keys()}
        self._change_to(self.snapshot.but(files=versions))
        self._held_back = held_back
        return refused

    async def _size_limit(self, sizes: Mapping[str, int | None]) -> int:
        """A large file that the repository already has may be edited or moved."""
        limit = self._settings.max_changed_file_bytes
        if all((size or 0) <= limit for size in sizes.values()):
            return limit
        objects = newline_terminated(self._base[path].object_id for path in sizes if path in self._base)
        listed = await self._checkout.git.line("cat-file", "--batch-check=%(objectsize)", stdin=objects)
        return limit + max((int(size) for size in listed.splitlines() if size.isdigit()), default=0)

    async def _read(self, sizes: Mapping[str, int]) -> dict[str, File | None]:
        """Those of the paths that differ from the base commit, as git would store them."""

        def read_all() -> dict[str, File | None]:
            return {path: self._tree.read(path, size) for path, size in sizes.items()}

        self._attributes.notice(list(sizes))
        is_small = len(sizes) <= SMALL_FILES and sum(sizes.values()) <= SMALL_BYTES
        found = self._unlike_base(read_all() if is_small else await asyncio.to_thread(read_all))
        stored = await self._attributes.as_stored({path: file for path, file in found.items() if file})
        return self._unlike_base(found | stored)

    def _unlike_base(self, files: Mapping[str, File | None]) -> dict[str, File | None]:
        return {path: file for path, file in files.items() if not _is_same(file, self._base.get(path))}

    async def _restore(self, paths: Iterable[str]) -> None:
        """Goes back to the snapshot. Deletions come first, since a file may take the place of a folder."""
        wanted = {path: await self._stored(path) for path in paths}
        for path in [path for path, file in wanted.items() if file is None]:
            if not any(other.startswith(f"{path}/") for other in self.snapshot.files):
                self._tree.delete(path)
        for path, file in wanted.items():
            if file and self._tree.read(path, len(file.content) + 1) != file:
                self._tree.put(path, await self._attributes.as_checked_out(path, file))

    async def _stored(self, path: str) -> File | None:
        if path in self.snapshot.files:
            version = self.snapshot.files[path]
            return File(version.mode, await self._blobs.get(version.content)) if version else None
        entry = self._base.get(path)
        if entry is None or entry.mode == SUBMODULE:
            return None
        return File(snapshots.mode_of(entry.mode), await self._checkout.git("cat-file", "blob", entry.object_id))


def differing(one: Versions, other: Versions) -> list[str]:
    return [path for path in sorted({*one, *other}) if (path in one, one.get(path)) != (path in other, other.get(path))]


def _is_same(file: File | None, entry: TreeEntry | None) -> bool:
    if file is None or entry is None:
        return file is None and entry is None
    return entry == TreeEntry(file.mode, file.object_id(object_format(entry.object_id)))


def _version(file: File | None) -> FileVersion | None:
    return FileVersion(mode=file.mode, content=digest_of(file.content)) if file else None
