from contracts.errors import ProgramMissing, ToolError
from contracts.ports.tools import ToolContext

MAX_ARGV_BYTES = 100_000


async def run(context: ToolContext, argv: list[str], cwd: str = ".") -> str:
    root = context.workspace.root
    allowed = context.allowed_commands
    if not argv or argv[0] not in allowed:
        raise ToolError(f"argv[0] must be exactly one of: {', '.join(allowed)}. Put each argument in its own item.")
    if "\0" in "".join(argv) or len("".join(argv).encode()) > MAX_ARGV_BYTES:
        raise ToolError(f"Arguments can hold no NUL and {MAX_ARGV_BYTES:,} bytes at most. Use a file.")
    folder = context.workspace.locate(cwd)
    if not folder.is_dir() or not folder.is_relative_to(root):
        raise ToolError(f"'{cwd}' is not a directory of the repository.")
    try:
        ended = await context.workbench.run(
            argv, str(folder.relative_to(root)), context.command_timeout_ms, context.max_output_chars
        )
    except ProgramMissing:
        raise ToolError(f"'{argv[0]}' is not installed in the sandbox.") from None
    return f"{ended.explained().rstrip()}\n[{ended.describe()}]".lstrip("\n")
