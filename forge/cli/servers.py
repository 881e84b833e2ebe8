"""Commands for the processes that stay up: worker, gateway, up, clean, down."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from forge.cli.common import REFUSED, SettingsFile, execute, with_session
from forge.terminal import say

if TYPE_CHECKING:
    from forge.server.service import Work
    from forge.session import Session

app = typer.Typer()

DEFAULT_PORT = 8787

Port = Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any free one.")]
LogFormat = Annotated[Literal["text", "json"], typer.Option("--log", help="The format of the log, on stderr.")]
Host = Annotated[str, typer.Option(metavar="ADDRESS", help="Where to listen. 0.0.0.0 is every interface.")]


@app.command()
def worker(
    work: Annotated[
        Literal["all", "sandbox", "control"], typer.Option(help="Only builds, or only decisions and writes.")
    ] = "all",
    log: LogFormat = "text",
    settings: SettingsFile = None,
) -> None:
    """Work on the shared task queue, where tickets and Temporal's own tools start runs, until stopped."""
    _serve(settings, log, work)


@app.command()
def gateway(
    port: Port = DEFAULT_PORT, host: Host = "127.0.0.1", log: LogFormat = "text", settings: SettingsFile = None
) -> None:
    """Take webhooks, and serve the console and the operator's API, until stopped."""
    _serve(settings, log, None, (host, port))


@app.command()
def up(
    port: Port = DEFAULT_PORT, host: Host = "127.0.0.1", log: LogFormat = "text", settings: SettingsFile = None
) -> None:
    """Run embedded Temporal, a worker and the gateway in the foreground."""
    _serve(settings, log, "all", (host, port))


def _serve(settings: Path | None, log: str, works: "Work | None", listen: tuple[str, int] | None = None) -> None:
    async def command(session: "Session") -> None:
        import logging

        from contracts.errors import ForgeError
        from forge.server.logs import start_logging
        from forge.server.service import serve

        start_logging(session.services.redact, as_json=log == "json")
        try:
            await serve(session, works=works, listen=listen)
        except ForgeError as error:
            if log != "json":
                raise
            logging.getLogger("forge").error("%s", error)
            raise typer.Exit(REFUSED) from None

    with_session(
        settings,
        command,
        "refuse",
        if_interrupted="" if log == "json" else "Stopped. Runs carry on with the next worker.",
    )


@app.command()
def clean(settings: SettingsFile = None) -> None:
    """Remove what dead workers left, and the files of runs that ended over memory.keep_days ago."""

    async def command(session: "Session") -> None:
        from forge.server.cleanup import tidy

        say(f"Removed {await tidy(session, now=True):,} blobs.")

    with_session(settings, command, "refuse")


@app.command()
def down(settings: SettingsFile = None) -> None:
    """Stop this Forge home's workers and its embedded Temporal. Runs carry on with `forge resume`."""

    async def command() -> None:
        from contextlib import suppress

        import psutil

        from adapters.home import forge_home
        from adapters.programs.temporal import EmbeddedTemporal, stop_process
        from contracts.errors import BadInput
        from forge.local.worker_lock import worker_pids
        from forge.session import Session

        home = forge_home()
        for pid in worker_pids(home):
            with suppress(psutil.NoSuchProcess):
                await stop_process(psutil.Process(pid))
                say(f"Stopped the worker in process {pid}.")
        with suppress(BadInput):  # broken settings must not keep Temporal running
            await Session.open(settings).services.sandbox.sweep()
        say("Stopped Temporal." if await EmbeddedTemporal(home).stop() else "Temporal was not running.")

    execute(command())
