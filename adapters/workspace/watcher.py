"""Says where a tree has changed, through inotify, so that a turn need not look at every file."""

import os
from collections.abc import Callable
from pathlib import Path

from inotify_simple import INotify, flags  # type: ignore[import-untyped]

MAX_PATHS = 200  # past this, `git status` is quicker

_CHANGES = (
    flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO | flags.MODIFY | flags.CLOSE_WRITE | flags.ATTRIB
)
_WATCH = _CHANGES | flags.ONLYDIR | flags.DONT_FOLLOW | flags.EXCL_UNLINK


class Watcher:
    """Its methods raise OSError when the system allows no more watches."""

    def __init__(self, root: Path, is_skipped: Callable[[str], bool]) -> None:
        """`is_skipped` tells the paths whose changes do not matter. Git's folders never do."""
        self._root = root
        self._is_skipped = is_skipped
        self._inotify = INotify()
        self._folders: dict[int, str] = {}  # by watch; empty for the root, else ending with a slash

    def close(self) -> None:
        self._inotify.close()

    def restart(self) -> None:
        """Forgets what has happened so far, and watches every folder where it now is."""
        self._inotify.read(timeout=0)
        self._folders = {}
        self._watch("")

    def take(self) -> set[str] | None:
        """The files that were touched since the last call. None if it has lost track, until `restart`."""
        touched: set[str] = set()
        for event in self._inotify.read(timeout=0):
            if event.mask & flags.Q_OVERFLOW:
                return None
            if event.wd not in self._folders or not event.name:
                continue
            path = self._folders[event.wd] + event.name
            if event.name == ".git" and "/" in path:
                return None  # a repository inside the tree came or went
            if path == ".git" or self._is_skipped(path):
                continue
            if not event.mask & flags.ISDIR:
                touched.add(path)
            elif event.mask & (flags.CREATE | flags.MOVED_TO):
                touched.update(self._watch(f"{path}/"))
            elif event.mask & (flags.MOVED_FROM | flags.ATTRIB):
                return None  # its files have moved too, with no event of their own
            else:
                touched.add(path)
        has_repository = any(path.endswith("/.git") for path in touched)
        return None if has_repository or len(touched) > MAX_PATHS else touched

    def _watch(self, top: str) -> list[str]:
        """Returns the files in the folder and below it. Each folder is watched before it is listed."""
        files = []
        waiting = [top]
        while waiting:
            folder = waiting.pop()
            try:
                self._folders[self._inotify.add_watch(self._root / folder, _WATCH)] = folder
                entries = list(os.scandir(self._root / folder))
            except (FileNotFoundError, NotADirectoryError, PermissionError):
                continue
            for entry in entries:
                path = folder + entry.name
                if entry.name == ".git" or not entry.is_dir(follow_symlinks=False):
                    files.append(path)
                elif not self._is_skipped(path):
                    waiting.append(f"{path}/")
        return files
