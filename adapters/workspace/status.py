"""Keeps track of the paths at which a tree differs from its base commit.

A watcher says where to look. `git status`, which looks at every file, decides whenever the watcher cannot.
"""

import asyncio
import sys
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from adapters.git.mirror import SUBMODULE, TreeEntry
from adapters.workspace.checkout import Checkout
from adapters.workspace.tree import prefixes

if TYPE_CHECKING:
    from adapters.workspace.watcher import Watcher

_RULE_FILES = (".gitignore", ".gitattributes")


class Status:
    def __init__(self, checkout: Checkout, submodules: Sequence[Checkout], base: Mapping[str, TreeEntry]) -> None:
        self.changed: set[str] = set()  # a repository inside the tree ends with a slash
        self.ignored: set[str] = set()  # a folder ends with a slash
        self.changed_submodules: set[str] = set()
        self.kept_out: Collection[str] = ()  # setup's output
        self._checkout = checkout
        self._submodules = {submodule.path: submodule for submodule in submodules}
        self._base = base
        self._watcher: Watcher | None = None

    async def watch(self) -> None:
        """Begins to follow the tree, where the system can."""
        if sys.platform == "linux":
            from adapters.workspace.watcher import Watcher

            try:
                self._watcher = Watcher(self._checkout.tree.root, self._is_skipped)
            except OSError:
                return
            await self._restart_watcher()

    async def stop_watching(self) -> None:
        watcher = self._watcher
        self._watcher = None
        if watcher:
            await asyncio.to_thread(watcher.close)

    async def refresh(self, *, thorough: bool) -> set[str] | None:
        """Returns the paths that may have changed since the last call, or None if any may have."""
        try:
            touched = self._watcher.take() if self._watcher else None
        except OSError:
            touched = None
        if touched is not None and not any(map(self._needs_git, touched)):
            await self._look_at(touched)
            if not thorough:
                return touched
        else:
            self.ignored = set()  # so that a folder that is no longer ignored is watched
            await self._restart_watcher()
        await self._look_everywhere()
        return None

    async def _restart_watcher(self) -> None:
        try:
            if self._watcher:
                await asyncio.to_thread(self._watcher.restart)
        except OSError:
            await self.stop_watching()

    async def _look_everywhere(self) -> None:
        codes = await self._checkout.status()
        codes = {path: code for path, code in codes.items() if path.rstrip("/") not in self.kept_out}
        self.changed = {path for path, code in codes.items() if code != "!!"}
        # A link can lead git to names outside the tree, if it is swapped in while git walks.
        self.ignored = {path for path in codes.keys() - self.changed if self._checkout.tree.status(path)}
        self.changed_submodules = {path for path in self._gitlinks if await self._has_changed(path)}

    async def _look_at(self, touched: Collection[str]) -> None:
        new = []
        for path in touched:
            self.ignored.discard(path)
            if path in self._base:
                self.changed.add(path)
            elif self._checkout.tree.size(path) is None:
                self.changed.discard(path)
            elif path not in self.changed:
                new.append(path)
        if not new:
            return
        candidates = {path: self._untracked_prefixes(path) for path in new}
        asked = {prefix.rstrip("/") for each in candidates.values() for prefix in each}
        matched = await self._checkout.ignored(sorted(asked))
        for path, each in candidates.items():
            if outermost := next((prefix for prefix in each if prefix.rstrip("/") in matched), None):
                self.ignored.add(outermost)
            else:
                self.changed.add(path)

    async def _has_changed(self, submodule: str) -> bool:
        tree = self._checkout.tree
        try:
            if not tree.entries(submodule):
                return False
        except OSError:
            return True
        if submodule not in self._submodules:  # it could not be fetched, so it began empty
            return True
        codes = await self._submodules[submodule].status("normal")
        paths = [f"{submodule}/{path}".rstrip("/") for path, code in codes.items() if code != "!!"]
        return any(path not in self.kept_out for path in paths)

    def _needs_git(self, path: str) -> bool:
        if path.endswith(_RULE_FILES):
            return True
        return any(prefix in self._gitlinks or f"{prefix}/" in self.changed for prefix in prefixes(path))

    def _is_skipped(self, path: str) -> bool:
        if path in self.kept_out:
            return True
        return any(prefix in self.kept_out or f"{prefix}/" in self.ignored for prefix in prefixes(path)[:-1])

    def _untracked_prefixes(self, path: str) -> list[str]:
        return [*(f"{folder}/" for folder in prefixes(path)[:-1] if folder not in self.tracked_folders), path]

    @cached_property
    def tracked_folders(self) -> set[str]:
        parents = {path.rpartition("/")[0] for path in self._base}
        return {prefix for parent in parents for prefix in prefixes(parent)}

    @cached_property
    def _gitlinks(self) -> set[str]:
        return {path for path, entry in self._base.items() if entry.mode == SUBMODULE}
