"""Finds the files in which a repository tells agents how to work.

A folder has one guide: the first of its possible names that holds text. A guide brings along the files that it
imports with `@path`.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath
from typing import NamedTuple, Protocol

from common.markdown import code, quote_file

ROOT = "."
NAMES = ("AGENTS.md", "CLAUDE.md")
NAMES_AT_ROOT = (*NAMES, ".claude/CLAUDE.md", ".github/copilot-instructions.md")
MAX_FILES = 20  # a guide and its imports
MAX_IMPORTS_TRIED = 100  # in one file

_CODE = re.compile(r"^ {0,3}(`{3,}|~{3,}).*?(?:^ {0,3}\1|\Z)|`[^`\n]*`", re.DOTALL | re.MULTILINE)
_IMPORT = re.compile(r"(?<![^\s(*])@((?:\\ |[^\s()*<>]){1,300})")


class TextFiles(Protocol):
    def read_text(self, path: str, max_chars: int) -> str | None:
        """More than `max_chars` if the file is longer. None unless it is a text file that may be read."""

    def resolve(self, path: str) -> str:
        """The path from the root, with links followed."""


class TextFile(NamedTuple):
    path: str
    text: str


def folders_above(path: str) -> list[str]:
    """The folders whose guides govern a path, outermost first. The root governs every path, and is left out."""
    return [str(folder) for folder in reversed(PurePosixPath(path).parents[:-1])]


def nested_guides(paths: Iterable[str]) -> list[str]:
    """Picks the guide of each folder below the root out of a list of files."""
    by_folder: dict[str, str] = {}
    for path in sorted(path for path in paths if path.endswith(NAMES) and path not in NAMES_AT_ROOT):
        folder, name = posixpath.split(path)
        if name in NAMES:
            by_folder.setdefault(folder, path)  # the names sort in their order of precedence
    return sorted(by_folder.values(), key=lambda path: path.count("/"))


def read_guides(folder: str, files: TextFiles, max_chars: int) -> list[TextFile]:
    """The folder's guide, followed by what it imports. Empty if the folder has no guide."""
    names = NAMES_AT_ROOT if folder == ROOT else NAMES
    first = _first_with_text((posixpath.join(folder, name) for name in names), files, max_chars)
    if first is None:
        return []
    guides = [first]
    seen = {files.resolve(first.path)}
    for guide in guides:  # grows as imports are found
        for imported in _imports(guide, files, max_chars):
            real = files.resolve(imported.path)
            if real not in seen and len(guides) < MAX_FILES:
                seen.add(real)
                guides.append(imported)
    return guides


def quote_guides(guides: Iterable[TextFile], max_file_chars: int, max_chars: int) -> list[str]:
    """Text that does not fit is never dropped silently: the model is told where to read on."""
    quoted = []
    room = max_chars
    for path, text in guides:
        allowed = min(room, max_file_chars)
        if len(text) <= allowed:
            quoted.append(quote_file(path, text))
            room -= len(text)
        elif head := text[:allowed].rpartition("\n")[0]:
            next_line = head.count("\n") + 2
            quoted.append(f"{quote_file(path, head)}\n(It goes on. Read the rest, from line {next_line}.)")
            room -= len(head)
        else:
            quoted.append(f"{code(path)} is guidance too, and does not fit here. Read it.")
    return quoted


def _first_with_text(paths: Iterable[str], files: TextFiles, max_chars: int) -> TextFile | None:
    for path in map(posixpath.normpath, paths):
        text = files.read_text(path, max_chars)
        if text and text.strip():
            return TextFile(path, text)
    return None


def _imports(guide: TextFile, files: TextFiles, max_chars: int) -> Iterator[TextFile]:
    """An `@word` that names no file of the repository is a mention of a person or a package, and is passed over."""
    folders = dict.fromkeys([posixpath.dirname(files.resolve(guide.path)), posixpath.dirname(guide.path), ""])
    for name in _imported_names(guide.text)[:MAX_IMPORTS_TRIED]:
        candidates = (posixpath.join(folder, name.lstrip("/")) for folder in folders)
        if found := _first_with_text(candidates, files, max_chars):
            yield found


def _imported_names(text: str) -> list[str]:
    words = text.split()
    if len(words) == 1:  # a link that was committed from a system without links holds just its target
        return [words[0].removeprefix("@")]
    names = _IMPORT.findall(_CODE.sub(" ", text))
    return list(dict.fromkeys(name.replace("\\ ", " ").rstrip(".,;:!?") for name in names))
