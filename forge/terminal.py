"""Prints to the terminal and asks questions. Printed text cannot control the terminal, and is not read as markup."""

import json
import sys
from collections.abc import Sequence
from typing import TextIO


def say(text: str = "", stream: TextIO | None = None) -> None:
    from common.text import printable

    print(printable(text), file=stream or sys.stdout, flush=True)


def warn(text: str) -> None:
    say(text, sys.stderr)


def say_json(value: object) -> None:
    from pydantic_core import to_jsonable_python

    print(json.dumps(to_jsonable_python(value), indent=2), flush=True)


def say_bytes(content: bytes) -> None:
    """A pipe gets the bytes unchanged, so that a diff still applies. A terminal gets printable text."""
    if sys.stdout.isatty():
        say(content.decode(errors="replace").removesuffix("\n"))
    else:
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()


def table(rows: Sequence[Sequence[str]], indent: str = "") -> str:
    from rich.cells import cell_len

    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    padded = ([cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)] for row in rows)
    return "\n".join(indent + "  ".join(cells).rstrip() for cells in padded)


def can_ask() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def ask(question: str) -> str:
    try:
        return input(f"{question} ").strip()
    except EOFError:
        return ""


def confirm(question: str) -> bool:
    from common.text import printable

    return ask(f"{printable(question)} [y/N]").lower() in ("y", "yes")
