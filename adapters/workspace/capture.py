"""Decides which of a workspace's changes belong in its snapshot."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple

from common.text import one_line, storable

MAX_NEW_FILES_IN_A_FOLDER = 1000
MAX_SNAPSHOT_BYTES = 200_000_000


class ClassifiedChanges(NamedTuple):
    kept: list[str]
    held_back: dict[str, str]  # path: reason


def classify_changes(sizes: Mapping[str, int | None], base: Collection[str], max_file_bytes: int) -> ClassifiedChanges:
    """`sizes` has every changed path, with None for one that is deleted."""
    deleted = sum(size is None and path in base for path, size in sizes.items())
    # A move must not be split into a deletion that is kept and new files that are held back.
    crowded = _crowded_folders([path for path in sizes if path not in base], MAX_NEW_FILES_IN_A_FOLDER + deleted)
    held_back = dict.fromkeys(crowded, f"it has over {MAX_NEW_FILES_IN_A_FOLDER:,} new files")
    kept = []
    room = MAX_SNAPSHOT_BYTES
    for path in sorted(sizes):
        if path not in base and _top(path) in crowded:
            continue
        size = sizes[path] or 0
        if reason := _reason_to_hold_back(path, size, min(max_file_bytes, room)):
            held_back[path] = reason
        else:
            kept.append(path)
            room -= size
    return ClassifiedChanges(kept, held_back)


def describe(reasons: Mapping[str, str], limit: int = 20) -> tuple[str, ...]:
    return tuple(f"{one_line(path, 200)} ({reason})" for path, reason in sorted(reasons.items())[:limit])


def _reason_to_hold_back(path: str, size: int, max_bytes: int) -> str | None:
    if path.endswith("/") or ".git" in path.lower().split("/"):
        return "it is a git repository of its own"
    if storable(path) != path:
        return "its name is not UTF-8"
    return f"its {size:,} bytes are over the limit; see workspace.max_changed_file_bytes" if size > max_bytes else None


def _crowded_folders(new_paths: Collection[str], limit: int) -> set[str]:
    return {top for top, count in Counter(map(_top, new_paths)).items() if count > limit}


def _top(path: str) -> str:
    return f"{path.partition('/')[0]}/" if "/" in path else "./"
