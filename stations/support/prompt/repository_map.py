"""What the first prompt shows of a repository: its tree, its guidance and the files that look relevant."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self

from pydantic import model_validator

from common.guidance import guides_for
from common.markdown import quote_file
from common.text import one_line
from common.textfile import read_head
from contracts.errors import ToolError
from contracts.ports.workspace import Workspace
from contracts.settings.workbench import WorkspaceSettings
from contracts.values import Value, require
from stations.support.prompt.skills import Skill, find_skills

MAX_FILES_SCANNED = 2000
MAX_FILES_SHOWN = 12
MAX_TOPIC_WORDS = 200

_WORD = re.compile(r"[^\W\d_]{3,}")
_GENERATED = re.compile(r"(\.lock|-lock\.\w+|\.min\.\w+|\.svg|\.po|PKG-INFO|\.map|go\.sum|LICEN[CS]E(\.\w+)?)$")
_COMMON_WORDS = _WORD.findall(
    "add all and are but can file fix for from has have into its line make most not should test tests that "
    "the them then this use was when with"
)


class RepositoryMap(Value):
    tree: str
    files: tuple[str, ...]  # quoted, guidance first
    skills: tuple[Skill, ...]
    max_chars: int

    @model_validator(mode="after")
    def _invariants(self) -> Self:
        size = len(self.tree) + sum(map(len, self.files))
        require(size <= self.max_chars, "a repository map stays within max_context_chars")
        return self


def map_repository(workspace: Workspace, files: Sequence[str], topic: str, bounds: WorkspaceSettings) -> RepositoryMap:
    tree = _tree(files, bounds.max_files, bounds.max_context_chars // 3)
    room = bounds.max_context_chars - len(tree)
    relevant = _relevant(workspace.root, files, topic, bounds.max_file_chars)
    guides = ["AGENTS.md", *(guide for path in relevant for guide in guides_for(path))]
    quoted = []
    for path in dict.fromkeys([*guides, *relevant]):
        text = _quote(workspace, path, bounds.max_file_chars)
        if text and len(text) <= room:
            quoted.append(text)
            room -= len(text)
    skills = find_skills(workspace, files)
    return RepositoryMap(tree=tree, files=tuple(quoted), skills=skills, max_chars=bounds.max_context_chars)


def _tree(files: Sequence[str], max_lines: int, max_chars: int) -> str:
    """Every file if they fit, else folders folded at the deepest level that does."""
    for depth in (64, 4, 3, 2, 1):
        lines = list(_folded(files, depth))
        if len(lines) <= max_lines and sum(len(line) + 1 for line in lines) <= max_chars:
            return "\n".join(lines)
    return "\n".join([f"({len(files):,} files, of which the first are)", *lines[:max_lines]])[:max_chars]


def _folded(files: Sequence[str], depth: int) -> Iterator[str]:
    entries = Counter(_cut_at(path, depth) for path in files)
    for entry, count in entries.items():
        yield one_line(entry, 300) + (f" ({count:,} files)" if entry.endswith("/") else "")


def _cut_at(path: str, depth: int) -> str:
    """The path itself, or the folder at that depth if the path goes deeper."""
    parts = path.split("/")
    return "/".join(parts[:depth]) + "/" if len(parts) > depth else path


def _relevant(root: Path, files: Sequence[str], topic: str, max_chars: int) -> list[str]:
    words = set(list(_words(topic))[:MAX_TOPIC_WORDS]).difference(_COMMON_WORDS)
    named = set(re.findall(r"[\w.-]+\.\w+", topic[:20_000]))
    candidates = [path for path in files if not _GENERATED.search(path)]
    scores = _by_rarity({path: words & _words(path).keys() for path in candidates}, weight=6)
    scores.update({path: 1000 for path in candidates if path.rpartition("/")[2] in named})
    scanned = sorted(candidates, key=lambda path: (-scores[path], path.count("/")))[:MAX_FILES_SCANNED]
    found = {path: words & _words(read_head(root / path, max_chars) or "").keys() for path in scanned}
    scores.update(_by_rarity(found, weight=3))
    ranked = sorted(scanned, key=lambda path: -scores[path])[:MAX_FILES_SHOWN]
    return [path for path in ranked if scores[path] > scores[ranked[0]] / 10]


def _by_rarity(shared: Mapping[str, set[str]], weight: float) -> Counter[str]:
    """Scores each file by the words that it shares with the topic. The fewer files have a word, the more it counts."""
    spread = Counter(word for words in shared.values() for word in words)
    return Counter({path: sum(round(100 * weight / spread[word]) for word in words) for path, words in shared.items()})


def _words(text: str) -> dict[str, None]:
    return dict.fromkeys(_WORD.findall(text.lower()))


def _quote(workspace: Workspace, path: str, max_chars: int) -> str | None:
    try:
        text = read_head(workspace.locate(path), max_chars)
    except ToolError:
        return None
    if not text:
        return None
    if len(text) <= max_chars:
        return quote_file(path, text)
    head = text[:max_chars].rpartition("\n")[0]
    return f"{quote_file(path, head)}\n(The file goes on, from line {len(head.splitlines()) + 1}.)"
