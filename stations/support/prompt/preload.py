"""Chooses the files that open the prompt of a role with no tool to read them, such as the demo's."""

import re
from collections import Counter
from collections.abc import Sequence

from common.guidance import TextFile, TextFiles
from contracts.settings.workbench import WorkspaceSettings

MAX_FILES_SCANNED = 500
MAX_FILES_SHOWN = 12

_WORD = re.compile(r"[^\W\d_]{3,}")


def preload(files: TextFiles, paths: Sequence[str], topic: str, bounds: WorkspaceSettings) -> list[TextFile]:
    """The files that the topic names, then those that share its rarest words.

    Each is whole, because such a role can only write a file anew, and would drop a part that it was not shown.
    """
    named = set(re.findall(r"[\w.-]+\.\w+", topic))
    is_named = {path: path.rpartition("/")[2] in named for path in paths}
    texts = {}
    for path in sorted(paths, key=lambda path: (not is_named[path], path.count("/")))[:MAX_FILES_SCANNED]:
        text = files.read_text(path, bounds.max_file_chars)
        if text and len(text) <= bounds.max_file_chars:
            texts[path] = text

    topic_words = _words(topic)
    shared = {path: topic_words & _words(f"{path} {text}") for path, text in texts.items()}
    spread = Counter(word for words in shared.values() for word in words)
    score = {path: sum(1 / spread[word] for word in words) for path, words in shared.items()}
    least = max(score.values(), default=0) / 10
    likely = [path for path in texts if is_named[path] or score[path] >= least]
    ranked = sorted(likely, key=lambda path: (not is_named[path], -score[path]))

    chosen = []
    room = bounds.max_context_chars
    for path in ranked[:MAX_FILES_SHOWN]:
        if len(texts[path]) <= room:
            chosen.append(TextFile(path, texts[path]))
            room -= len(texts[path])
    return chosen


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.lower()))
