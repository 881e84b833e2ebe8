"""What the file tools share: reading and writing text with errors that a model can act on."""

import mimetypes
from pathlib import Path

from common.textfile import Encoding, sniff
from contracts.errors import ToolError

MAX_EDITABLE_BYTES = 20_000_000


def require_file(path: Path) -> None:
    if path.is_dir():
        found = "a directory"
    elif not path.exists():
        found = "not there"
    elif not path.is_file():
        found = "not a regular file"
    else:
        return
    raise ToolError(f"'{path.name}' is {found}. Look around with list_directory or search.")


def encode(text: str, encoding: Encoding) -> bytes:
    try:
        return encoding.mark + text.encode(encoding.codec, "surrogateescape")
    except UnicodeEncodeError as error:
        character = error.object[error.start]
        raise ToolError(f"This file is not UTF-8 and cannot hold {character!a}. Escape it.") from None


def read_for_editing(path: Path) -> tuple[str, Encoding]:
    require_file(path)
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
