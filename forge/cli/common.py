"""Options that commands share, and the one place where errors become messages and exit codes."""

from collections.abc import Coroutine
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from forge.terminal import warn

Result = TypeVar("Result")

SettingsFile = Annotated[Path | None, typer.Option("--settings", metavar="FILE", help="The settings file.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Run = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, a unique prefix of it, or its workflow id.")]

REFUSED, INTERRUPTED = 2, 130


def execute(command: Coroutine[Any, Any, Result], *, if_interrupted: str = "Stopped.") -> Result:
    import asyncio
    import logging
    import signal

    from contracts.errors import ForgeError

    async def until_terminated() -> Result:
        if task := asyncio.current_task():
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        return await command

    # What an activity's failure means is told by the run's own events.
    logging.getLogger("temporalio").setLevel(logging.CRITICAL)
    try:
        return asyncio.run(until_terminated())
    except BrokenPipeError:
        raise
    except ForgeError as error:
        warn(f"forge: {error}")
        raise typer.Exit(REFUSED) from None
    except OSError as error:
        warn(f"forge: {error}. Check that path, its permissions and the free space.")
        raise typer.Exit(REFUSED) from None
    except (KeyboardInterrupt, asyncio.CancelledError):
        warn(f"\n{if_interrupted}")
        raise typer.Exit(INTERRUPTED) from None
