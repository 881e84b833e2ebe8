"""A repository's files as text, in a way that gives back the same bytes."""

import codecs
import mimetypes
import re
from pathlib import Path
from typing import NamedTuple

from contracts.errors import ToolError

SNIFF_BYTES = 8192
MAX_EDITABLE_BYTES = 20_000_000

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

    def encode(self, text: str) -> bytes:
        try:
            return self.mark + text.encode(self.codec, "surrogateescape")
        except UnicodeEncodeError as error:
            character = error.object[error.start]
            raise ToolError(f"This file is not UTF-8 and cannot hold {character!a}. Escape it.") from None


def sniff(path: Path) -> Encoding | None:
    """Raises ToolError unless `path` is a regular file: opening a pipe would wait for ever."""
    if not path.is_file():
        found = "a directory" if path.is_dir() else "not a regular file" if path.exists() else "not there"
        raise ToolError(f"'{path.name}' is {found}. Look around with list_directory or search.")
    with path.open("rb") as file:
        return Encoding.of(file.read(16 * SNIFF_BYTES))


def read_head(path: Path, max_chars: int) -> str | None:
    """At most `max_chars` and one more, so the caller can tell there was more. None unless it is text."""
    encoding = sniff(path) if path.is_file() and not path.is_symlink() else None
    if encoding is None:
        return None
    with path.open(encoding=encoding.codec, errors="replace") as file:
        return file.read(max_chars + 1).removeprefix("\ufeff")


def read_for_editing(path: Path) -> tuple[str, Encoding]:
    if sniff(path) and path.stat().st_size <= MAX_EDITABLE_BYTES:
        content = path.read_bytes()
        if encoding := Encoding.of(content):
            try:
                return content[len(encoding.mark) :].decode(encoding.codec, "surrogateescape"), encoding
            except UnicodeDecodeError:
                pass
    raise ToolError(f"Only text files up to {MAX_EDITABLE_BYTES:,} bytes can be edited: {describe(path)}")


def describe(path: Path) -> str:
    kind = mimetypes.guess_type(path.name)[0] or "unknown type"
    return f"{path.name} is {path.stat().st_size:,} bytes of {kind}."


def quote_file(path: str, text: str) -> str:
    return f"{file_heading(path)}\n{fenced(text)}"


def file_heading(path: str) -> str:
    return f"File `{path}`:"


def fenced(text: str) -> str:
    """In a fence that nothing inside can close."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}\n{text.rstrip()}\n{fence}"
