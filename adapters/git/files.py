"""Reads and writes a workspace's files on the host without ever following a link that a model made."""

import hashlib
import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from contracts.ports.workspace import FileMode


class File(NamedTuple):
    mode: FileMode
    content: bytes

    def object_id(self, algorithm: str) -> str:
        return hashlib.new(algorithm, b"blob %d\0" % len(self.content) + self.content).hexdigest()


def status_of(root: Path, path: str) -> os.stat_result | None:
    """None unless git could track what is there: a file or a link, with no link among its parents."""
    place = root / path
    try:
        found = place.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    trackable = stat.S_ISREG(found.st_mode) or stat.S_ISLNK(found.st_mode)
    return found if trackable and _has_no_link_above(place) else None


def size_of(root: Path, path: str) -> int:
    status = status_of(root, path)
    return status.st_size if status else 0


def read(root: Path, path: str, status: os.stat_result) -> File:
    if stat.S_ISLNK(status.st_mode):
        return File("120000", os.readlink(bytes(root / path)))  # noqa: PTH115  (Path would normalise the target)
    return File("100755" if status.st_mode & stat.S_IXUSR else "100644", (root / path).read_bytes())


def write(root: Path, path: str, file: File | None) -> None:
    """Replaces whatever is in the way. None deletes."""
    if file is None and not ((root / path).parent.is_dir() and _has_no_link_above(root / path)):
        return
    place = clear(root, path)
    if file is None:
        with suppress(OSError):
            os.removedirs(place.parent)  # stops at the root, which holds git's folder
    elif file.mode == "120000":
        place.symlink_to(os.fsdecode(file.content))
    else:
        place.write_bytes(file.content)
        place.chmod(0o755 if file.mode == "100755" else 0o644)


def clear(root: Path, path: str) -> Path:
    """Makes the path's parents real folders, and leaves nothing at the path itself."""
    place = root
    for part in Path(path).parts[:-1]:
        place /= part
        if place.is_symlink() or not place.is_dir():
            remove(place)
            place.mkdir()
    remove(root / path)
    return root / path


def remove(path: Path) -> None:
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():  # some tools, Go among them, leave read-only folders
        path.chmod(0o700)
        for parent, folders, _ in os.walk(path):
            for folder in (Path(parent, name) for name in folders):
                if not folder.is_symlink():
                    folder.chmod(0o700)
        shutil.rmtree(path, ignore_errors=True)


def mode_of(git_mode: str) -> FileMode:
    modes: dict[str, FileMode] = {"100755": "100755", "120000": "120000"}
    return modes.get(git_mode, "100644")


def _has_no_link_above(place: Path) -> bool:
    return os.path.realpath(place.parent) == str(place.parent)
