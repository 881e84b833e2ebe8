from pathlib import Path

from contracts.errors import ToolError
from contracts.ports.tools import ToolContext

MAX_ENTRIES = 500


async def run(context: ToolContext, path: str) -> str:
    folder = context.workspace.locate(path)
    if not folder.is_dir():
        raise ToolError(f"'{path}' is not a directory. List its parent to see what is there.")
    entries = sorted(entry for entry in folder.iterdir() if entry.name != ".git")
    lines = [_describe(entry) for entry in entries[:MAX_ENTRIES]]
    if len(entries) > MAX_ENTRIES:
        lines.append(f"[... and {len(entries) - MAX_ENTRIES:,} more]")
    return "\n".join(lines) or "[The directory is empty.]"


def _describe(entry: Path) -> str:
    if entry.is_symlink():
        return f"{entry.name} -> {entry.readlink()}"
    return f"{entry.name}/" if entry.is_dir() else f"{entry.name} ({entry.stat().st_size:,} bytes)"
