"""Quotes the lines that earlier steps cite in their documents, so that a later role need not look them up again."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from common.guidance import TextFiles

CONTEXT_LINES = 3
MAX_LINES = 80  # of one citation
MAX_CITATIONS = 40
MAX_EXCERPTS_CHARS = 6000
MAX_FILE_CHARS = 2_000_000

_PATH = r"(?<![\w./@+-])(?P<path>[\w./@+-]{1,300})"
_LINES = r"(?P<first>\d{1,7})(?: ?(?:-|\u2013|to) ?L?(?P<last>\d{1,7}))?"
_FORMS = (
    re.compile(rf"{_PATH}(?::L?|#L|[`'\"]?,? \(?(?:at |on )?lines? ){_LINES}"),
    re.compile(rf"\b[Ll]ines? {_LINES} (?:of|in) [`'\"]?{_PATH}"),
)


class Citation(NamedTuple):
    path: str
    first: int
    last: int


class Excerpt(NamedTuple):
    path: str
    text: str  # each line begins with its number


def find_citations(documents: Iterable[str], paths: Sequence[str]) -> list[Citation]:
    """In the order of writing. A path may leave out its first folders if only one file then matches."""
    by_name = defaultdict(list)
    for path in paths:
        by_name[path.rpartition("/")[2]].append(path)
    citations = []
    for document in documents:
        for match in sorted((match for form in _FORMS for match in form.finditer(document)), key=re.Match.start):
            cited = match["path"].removeprefix("./").rstrip(".")
            if meant := _file_meant(cited, by_name.get(cited.rpartition("/")[2], ())):
                first = int(match["first"])
                last = max(first, int(match["last"] or first))
                citations.append(Citation(meant, first, min(last, first + MAX_LINES - 1)))
    return list(dict.fromkeys(citations))[:MAX_CITATIONS]


def quote_citations(citations: Iterable[Citation], files: TextFiles) -> list[Excerpt]:
    """One excerpt for each file. A citation that would pass the size limit is left for the model to read."""
    lines_of: dict[str, list[str]] = {}
    shown: dict[str, set[int]] = defaultdict(set)
    room = MAX_EXCERPTS_CHARS
    for path, first, last in citations:
        if path not in lines_of:
            lines_of[path] = (files.read_text(path, MAX_FILE_CHARS) or "").removesuffix("\n").split("\n")
        lines = lines_of[path]
        if first > len(lines) or lines == [""]:
            continue
        added = set(range(max(1, first - CONTEXT_LINES), min(len(lines), last + CONTEXT_LINES) + 1)) - shown[path]
        size = sum(len(line) + 1 for line in _numbered(lines, added))
        if size <= room:
            shown[path] |= added
            room -= size
    return [Excerpt(path, "\n".join(_numbered(lines_of[path], numbers))) for path, numbers in shown.items() if numbers]


def _file_meant(cited: str, same_name: Collection[str]) -> str | None:
    if cited in same_name:
        return cited
    # A traceback gives the path inside the sandbox, which ends with the repository's.
    if within := [path for path in same_name if cited.startswith("/") and cited.endswith(f"/{path}")]:
        return max(within, key=len)
    matching = [path for path in same_name if path.endswith(f"/{cited}")]
    return matching[0] if len(matching) == 1 else None


def _numbered(lines: Sequence[str], numbers: Collection[int]) -> Iterator[str]:
    for index, number in enumerate(sorted(numbers)):
        if index and number - 1 not in numbers:
            yield "..."
        yield f"{number}\t{lines[number - 1]}"
