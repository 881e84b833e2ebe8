"""Options that commands share, and the one place where errors become messages and exit codes."""

import gc
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn, TypeVar

import typer

from forge.terminal import warn

if TYPE_CHECKING:
    from forge.application import Application
    from forge.configuration import Unconfirmed

Result = TypeVar("Result")

SettingsFile = Annotated[Path | None, typer.Option("--settings", metavar="FILE", help="The settings file to use.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
WhichRepository = Annotated[
    str | None, typer.Option("--repo", metavar="NAME", help="Which of the run's repositories, if not the first.")
]
WhichAttempt = Annotated[
    int | None, typer.Option("--attempt", metavar="N", help="Which of the run's attempts, if it made several.")
]

REFUSED = 2
NEEDS_A_PERSON = 3
INTERRUPTED = 130


def refuse(message: str) -> NoReturn:
    warn(f"forge: {message}")
    raise typer.Exit(REFUSED)


def with_application(
    settings: Path | None,
    command: Callable[["Application"], Awaitable[Result]],
    unconfirmed: "Unconfirmed" = "ignore",
    *,
    if_interrupted: str = "Stopped.",
) -> Result:
    async def opened() -> Result:
        with _never_collected():
            from forge.application import Application
            from forge.configuration import find_configuration
            from forge.tracing import exporting_traces

        with exporting_traces():
            return await command(Application(find_configuration(settings, unconfirmed)))

    return execute(opened(), if_interrupted=if_interrupted)


@contextmanager
def _never_collected() -> Iterator[None]:
    """For imports, whose objects all stay. The garbage collector never visits what exists at the block's end."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def execute(command: Coroutine[Any, Any, Result], *, if_interrupted: str = "Stopped.") -> Result:
    import asyncio
    import logging
    import signal

    from adapters.network import align_environment
    from contracts.errors import ForgeError

    async def until_terminated() -> Result:
        if task := asyncio.current_task():
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        return await command

    # The run's events already report each failed activity, so the SDK's log would only repeat them.
    logging.getLogger("temporalio").setLevel(logging.CRITICAL)
    logging.getLogger("forge").addHandler(logging.NullHandler())
    try:
        align_environment()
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
        if if_interrupted:
            warn(f"\n{if_interrupted}")
        raise typer.Exit(INTERRUPTED) from None
