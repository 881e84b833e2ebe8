"""A short map of a repository. Folders are opened from the top down, for as long as the map stays within its size."""

import re
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence

from common.text import one_line

MAX_MAP_CHARS = 2500
MAX_PATH_CHARS = 200

# Hidden folders, and those that hold data or other people's code.
_RARELY_THE_CODE = re.compile(
    r"(^|/)(\.[^/]*|locales?|translations|fixtures|testdata|__snapshots__|vendor|third[-_]party|node_modules)/$"
)

_Entries = dict[str, list[str]]  # the files under each line of the map; a folder's name ends with a slash


def map_repository(files: Sequence[str], max_lines: int, max_chars: int = MAX_MAP_CHARS) -> str:
    entries = _children("", files)
    size = _size(entries)
    if len(entries) > max_lines or size > max_chars:
        return _cut_short(entries, max_lines, max_chars)
    waiting = deque(_folders(entries))
    while waiting:
        folder = waiting.popleft()
        children = _children(folder, entries[folder])
        growth = _size(children) - _size({folder: entries[folder]})
        if size + growth <= max_chars and len(entries) + len(children) - 1 <= max_lines:
            del entries[folder]
            entries |= children
            size += growth
            waiting += _folders(children)
    return "\n".join(_line(name, entries[name]) for name in sorted(entries))


def _children(folder: str, files: Sequence[str]) -> _Entries:
    children = defaultdict(list)
    for path in files:
        end = path.find("/", len(folder))
        children[path if end < 0 else path[: end + 1]].append(path)
    return dict(children)


def _folders(entries: _Entries) -> list[str]:
    """The folders that are worth opening."""
    return sorted(name for name in entries if name.endswith("/") and not _RARELY_THE_CODE.search(name))


def _cut_short(entries: _Entries, max_lines: int, max_chars: int) -> str:
    """For a root that is too large by itself. Its folders come first."""
    lines: list[str] = []
    for name in dict.fromkeys([*_folders(entries), *entries]):
        line = _line(name, entries[name])
        max_chars -= len(line) + 1
        if max_chars < 0 or len(lines) == max_lines:
            break
        lines.append(line)
    return "\n".join([*lines, f"({len(entries) - len(lines):,} more entries)"])


def _size(entries: Mapping[str, Sequence[str]]) -> int:
    return sum(len(_line(name, files)) + 1 for name, files in entries.items())


def _line(name: str, files: Sequence[str]) -> str:
    shown = one_line(name, MAX_PATH_CHARS)
    if not name.endswith("/"):
        return shown
    return f"{shown} (1 file)" if len(files) == 1 else f"{shown} ({len(files):,} files)"
