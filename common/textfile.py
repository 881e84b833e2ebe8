"""Detects a file's encoding, so that it can be read as text and written back with the same bytes."""

import codecs
from pathlib import Path
from typing import NamedTuple

SNIFF_BYTES = 8192

_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


class Encoding(NamedTuple):
    mark: bytes
    codec: str

    @classmethod
    def of(cls, content: bytes) -> "Encoding | None":
        """None for a binary file. `content` may stop in the middle of a character."""
        for mark, codec in _MARKS.items():
            if content.startswith(mark):
                return cls(mark, codec)
        if b"\0" in content[:SNIFF_BYTES]:
            return None
        try:
            codecs.getincrementaldecoder("utf-8")().decode(content)
        except UnicodeDecodeError:
            return cls(b"", "latin-1")  # every byte is a character, so any legacy encoding survives an edit
        return cls(b"", "utf-8")


def sniff(path: Path) -> Encoding | None:
    """`path` must be a regular file, because opening a pipe would wait for ever."""
    with path.open("rb") as file:
        return Encoding.of(file.read(16 * SNIFF_BYTES))


def read_head(path: Path, max_chars: int) -> str | None:
    """At most `max_chars` and one more, so the caller can tell there was more. None unless it is text."""
    encoding = sniff(path) if path.is_file() and not path.is_symlink() else None
    if encoding is None:
        return None
    with path.open(encoding=encoding.codec, errors="replace") as file:
        return file.read(max_chars + 1).removeprefix("\ufeff")
