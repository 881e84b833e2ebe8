import asyncio
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from catalog.tools.images import is_image, show_image
from catalog.tools.text_files import describe, require_file
from common.textfile import sniff
from contracts.ports.tools import ToolContext, ToolOutput


async def run(context: ToolContext, path: str, start_line: int = 1, max_lines: int = 2000) -> str | ToolOutput:
    file = context.workspace.locate(path)
    return await asyncio.to_thread(_read, file, max(1, start_line), max(1, max_lines), context.max_output_chars)


def _read(path: Path, start_line: int, max_lines: int, max_chars: int) -> str | ToolOutput:
    require_file(path)
    with path.open("rb") as binary:
        if is_image(binary):
            return show_image(binary, path.name)
    encoding = sniff(path)
    if encoding is None:
        return f"A binary file: {describe(path)}"
    shown: list[str] = []
    room = max_chars
    number = 0
    with path.open(encoding=encoding.codec, errors="replace", newline="\n") as file:
        for number, line in enumerate(_lines(file, max_chars // 2), start=1):
            if number < start_line:
                continue
            if len(shown) == max_lines or len(line) > room:
                size = f"{path.stat().st_size:,} bytes"
                shown.append(f"[Lines {start_line}-{number - 1} of a file of {size}. Next: start_line={number}]")
                break
            shown.append(line)
            room -= len(line)
    return "".join(shown).removeprefix("\ufeff") or f"[The file has {number} lines.]"


def _lines(file: TextIO, max_chars: int) -> Iterator[str]:
    """Never holds more than `max_chars` of a line."""
    while line := file.readline(max_chars):
        rest = line
        left_out = 0
        while not rest.endswith("\n") and (rest := file.readline(max_chars)):
            left_out += len(rest)
        yield (f"{line}[... {left_out:,} more characters on this line]\n" if left_out else line.replace("\r\n", "\n"))
