"""Keeps this machine's caches under a size limit. The least recently used entry goes first, unless it is in use.

An entry is a folder or a file. Whoever uses it holds a shared lock: on the file itself, or on `FOLDER.users`.
"""

import fcntl
import os
import weakref
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO, NamedTuple

from filelock import FileLock, Timeout

from adapters.home import cache_folder, remove_folder

_FOLDERS_IN_A_HOME = ("repositories/*", "setups/*/*", "builds/*/*", "skills/[0-9a-f]*")
_DOWNLOADS = ("toolchains", "programs", "conda")  # in the user's cache; each folder inside these is an entry
_RETIRED = ".retired"
_BLOCK_BYTES = 512

_held_until_exit = ExitStack()


class Trimmed(NamedTuple):
    freed_bytes: int
    left_bytes: int


@contextmanager
def in_use(entry: Path) -> Iterator[BinaryIO]:
    """Keeps the entry from being removed, and records the use. Any number of processes may use it at once."""
    with _users_lock(entry) as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        with suppress(FileNotFoundError):
            os.utime(entry)
        yield lock


def hold(entry: Path, user: object) -> None:
    """Keeps the entry in use for as long as `user` lives."""
    held = ExitStack()
    held.enter_context(in_use(entry))
    weakref.finalize(user, held.close)


@cache
def hold_until_exit(entry: Path) -> tuple[int, ...]:
    """Keeps the entry in use for as long as this process lives, or a child that inherits the returned descriptors."""
    with suppress(OSError):  # a read-only cache, from which nothing can be removed either
        return (_held_until_exit.enter_context(in_use(entry)).fileno(),)
    return ()


def remove_if_unused(entry: Path) -> bool:
    with suppress(Timeout, BlockingIOError, FileNotFoundError):
        if entry.is_file():
            with _without_users(entry):
                entry.unlink()
        else:
            _remove_unused_folder(entry)
        return True
    return False


def newest_first(paths: Iterable[Path]) -> list[Path]:
    """By their last use. A path that has gone is left out."""
    used = {}
    for path in paths:
        with suppress(FileNotFoundError):
            used[path] = path.stat().st_mtime
    return sorted(used, key=lambda path: -used[path])


def cached_bytes(home: Path) -> dict[Path, int]:
    """What each entry takes on disk."""
    folders = [path for pattern in _FOLDERS_IN_A_HOME for path in home.glob(pattern)]
    folders += [path for name in _DOWNLOADS for path in cache_folder(name).iterdir()]
    # A model that needed no conversion is a link into the Hugging Face cache, which other programs share.
    models = [path for path in cache_folder("models").glob("*.gguf") if not path.is_symlink()]
    entries = [*filter(Path.is_dir, folders), *models, *home.glob("logs/*.log")]
    return {entry: _bytes_in(entry) for entry in entries}


def trim(sizes: Mapping[Path, int], max_bytes: int, needed: Collection[Path]) -> Trimmed:
    """Entries that are needed or in use count towards the limit, so more than `max_bytes` may be left."""
    total = sum(sizes.values())
    left = total
    for entry in reversed(newest_first(sizes)):
        if left > max_bytes and entry not in needed and remove_if_unused(entry):
            left -= sizes[entry]
    return Trimmed(freed_bytes=total - left, left_bytes=left)


def _users_lock(entry: Path) -> BinaryIO:
    return entry.open("r+b") if entry.is_file() else Path(f"{entry}.users").open("ab")


@contextmanager
def _without_users(entry: Path) -> Iterator[None]:
    """Raises BlockingIOError if the entry is in use."""
    with _users_lock(entry) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield


def _remove_unused_folder(folder: Path) -> None:
    """The folder is renamed first, so that nobody finds half of it. Its writer holds `FOLDER.lock`."""
    retired = Path(f"{folder}{_RETIRED}")
    with FileLock(f"{folder}.lock", timeout=0):
        remove_folder(retired)
        with _without_users(folder):
            folder.rename(retired)
        remove_folder(retired)


def _bytes_in(entry: Path) -> int:
    paths = (f"{parent}/{name}" for parent, folders, files in os.walk(entry) for name in (*folders, *files))
    blocks = {}  # by inode, so that a file with several links counts once
    for path in [str(entry)] if entry.is_file() else paths:
        with suppress(OSError):
            status = os.lstat(path)
            blocks[status.st_ino] = status.st_blocks
    return _BLOCK_BYTES * sum(blocks.values())
