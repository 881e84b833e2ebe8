"""Decides which of a workspace's changes belong in its snapshot."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from adapters.git import files
from adapters.git.mirror import TreeEntry
from common.text import one_line, storable
from contracts.ports.workspace import IGNORED

MAX_NEW_FILES_IN_A_FOLDER = 1000
MAX_SNAPSHOT_BYTES = 200_000_000


class ClassifiedChanges(NamedTuple):
    changed: list[str]
    held_back: dict[str, str]  # path: reason


def classify_changes(
    root: Path, status: Sequence[str], base: Mapping[str, TreeEntry], max_file_bytes: int
) -> ClassifiedChanges:
    """`status` holds the records of `git status --porcelain -z --ignored=matching`."""
    held_back = {record[3:]: IGNORED for record in status if record.startswith("!!")}
    paths = [record[3:] for record in status if not record.startswith("!!")]
    deleted = sum(record[1] == "D" for record in status)
    # A move must not be split into a deletion that is kept and new files that are held back.
    crowded = _crowded_folders([path for path in paths if path not in base], MAX_NEW_FILES_IN_A_FOLDER + deleted)
    held_back |= dict.fromkeys(crowded, f"it has over {MAX_NEW_FILES_IN_A_FOLDER:,} new files")
    changed = []
    room = MAX_SNAPSHOT_BYTES
    for path in paths:
        if path not in base and _top(path) in crowded:
            continue
        size = files.size_of(root, path)
        if reason := _reason_to_hold_back(path, size, min(max_file_bytes, room)):
            held_back[path] = reason
        else:
            changed.append(path)
            room -= size
    return ClassifiedChanges(changed, held_back)


def describe(reasons: Mapping[str, str], limit: int = 20) -> tuple[str, ...]:
    return tuple(f"{one_line(path, 200)} ({reason})" for path, reason in sorted(reasons.items())[:limit])


def _reason_to_hold_back(path: str, size: int, max_bytes: int) -> str | None:
    if path.endswith("/") or ".git" in path.lower().split("/"):
        return "it is a git repository of its own"
    if storable(path) != path:
        return "its name is not UTF-8"
    return f"its {size:,} bytes are over the limit; see workspace.max_changed_file_bytes" if size > max_bytes else None


def non_empty_submodules(root: Path, submodules: Sequence[str]) -> list[str]:
    return [path for path in submodules if (root / path).is_dir() and any((root / path).iterdir())]


def _crowded_folders(new_paths: Collection[str], limit: int) -> set[str]:
    return {top for top, count in Counter(map(_top, new_paths)).items() if count > limit}


def _top(path: str) -> str:
    return f"{path.partition('/')[0]}/" if "/" in path else "./"
