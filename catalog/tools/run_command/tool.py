from contracts.errors import ProgramMissing, ToolError
from contracts.sandbox import Execution
from contracts.tools import ToolContext

MAX_ARGV_BYTES = 100_000


async def run(context: ToolContext, argv: list[str], cwd: str = ".") -> str:
    workspace, allowed = context.workspace, context.allowed_commands
    if not argv or argv[0] not in allowed:
        raise ToolError(f"argv[0] must be exactly one of: {', '.join(allowed)}. Put each argument in its own item.")
    if "\0" in "".join(argv) or len("".join(argv).encode()) > MAX_ARGV_BYTES:
        raise ToolError(f"Arguments can hold no NUL and {MAX_ARGV_BYTES:,} bytes at most. Use a file.")
    folder = workspace.locate(cwd)
    if not folder.is_dir() or not folder.is_relative_to(workspace.root):
        raise ToolError(f"'{cwd}' is not a directory of the repository.")
    mounts = workspace.mounts(writable=True)
    execution = Execution(
        argv=argv,
        timeout_ms=context.command_timeout_ms,
        max_output_chars=context.max_output_chars,
        mounts=mounts,
        cwd=f"{context.sandbox.path_of(mounts[0])}/{folder.relative_to(workspace.root)}",
        env=context.toolchain.env,
        programs=(*context.toolchain.programs, *allowed),
    )
    try:
        ended = await context.sandbox.run(execution)
    except ProgramMissing:
        raise ToolError(f"'{argv[0]}' is not installed in the sandbox.") from None
    return f"{ended.output.rstrip()}\n[{ended.describe()}]".lstrip("\n")
