from contracts.errors import EnvironmentFailure, ToolError
from contracts.ports.tools import ToolContext


async def run(context: ToolContext, reason: str) -> str:
    if not context.toolchain.setup:
        raise ToolError("This repository has no setup. If you need a package, finish as blocked and say which.")
    await context.require_approval(f"The agent asks to run setup again, with the network, on its own changes: {reason}")
    try:
        await context.workbench.set_up_again()
    except EnvironmentFailure as failure:
        raise ToolError(f"Setup failed, and what was installed before is still there.\n{failure.log_end}") from None
    return "Setup succeeded: " + "; ".join(step.name for step in context.toolchain.setup)
