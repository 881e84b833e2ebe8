"""What the tools that run commands share."""

from collections.abc import Sequence

from contracts.errors import ToolError
from contracts.ports.sandbox import Exit

MAX_COMMAND_BYTES = 100_000  # the kernel's limit for one argument is 128 KiB


def require_passable(words: Sequence[str]) -> None:
    joined = "".join(words)
    if "\0" in joined or len(joined.encode(errors="replace")) > MAX_COMMAND_BYTES:
        raise ToolError(f"A command can hold no NUL and {MAX_COMMAND_BYTES:,} bytes at most. Use a file.")


def report(ended: Exit) -> str:
    lines = [ended.explained().rstrip()]
    if ended.whole_output:
        lines.append(f"[The whole output is in {ended.whole_output}]")
    lines.append(f"[{ended.describe()}]")
    return "\n".join(lines).lstrip("\n")
