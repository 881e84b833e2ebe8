"""Commands for getting started, and for stopping: init, check, doctor, worker, up, down."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from forge.cli.common import REFUSED, AsJson, SettingsFile, execute, with_session
from forge.terminal import say, say_json, warn

if TYPE_CHECKING:
    from forge.session import Session

app = typer.Typer()


@app.command()
def init(
    trust: Annotated[bool, typer.Option("--trust", help="Confirm the file that is already here.")] = False,
) -> None:
    """Write a commented forge.settings.toml here, with the checks and setup that this repository seems to need."""

    async def command() -> None:
        from forge.initialising import confirm_existing, write_settings

        say(confirm_existing() if trust else await write_settings())

    execute(command())


@app.command()
def check(
    definitions: Annotated[
        list[Path] | None, typer.Argument(metavar="[FILE]...", help="Definitions of your own.")
    ] = None,
    settings: SettingsFile = None,
) -> None:
    """Check the settings, definitions and plugins. Contacts nothing."""

    async def command(session: "Session") -> None:
        from catalog import library
        from catalog.coherence import unusable_grants
        from contracts.errors import BadInput

        session.require_coherent()
        services = session.services
        paths = [*map(library.locate, library.built_in_names()), *(definitions or ())]
        names = [library.load(path, services.roles).name for path in paths]
        try:
            models = ", ".join(model for _, model in session.models_of(services.roles))
        except BadInput as no_model:
            models = str(no_model)
        for grant in unusable_grants(session.settings, services.plugins):
            warn(grant)
        say(f"Settings:     {session.configuration.document.name}\nModels:       {models}")
        say(f"Tools:        {', '.join(services.plugins)}\nDefinitions:  {', '.join(names)}")

    with_session(settings, command, "read")


@app.command()
def doctor(
    repo: Annotated[str | None, typer.Option(metavar="PATH_OR_URL", help="Also set it up and run its checks.")] = None,
    settings: SettingsFile = None,
    as_json: AsJson = False,
) -> None:
    """Try each real part: git, the store, the sandbox, Temporal, and one short call to each model."""

    async def command(session: "Session") -> bool:
        from forge.doctor import examine

        findings = []
        async for finding in examine(session, repo):
            findings.append(finding)
            if not as_json:
                say(f"{'ok' if finding.ok else 'FAILED':<7}{finding.part:<10}{finding.detail}")
        if as_json:
            say_json(findings)
        return all(finding.ok for finding in findings)

    if not with_session(settings, command, "refuse"):
        raise typer.Exit(REFUSED)


@app.command()
def worker(settings: SettingsFile = None) -> None:
    """Work on the shared task queue, where Temporal's own tools start runs, until stopped."""

    async def command(session: "Session") -> None:
        from forge.serving import serve

        await serve(session)

    with_session(settings, command, "refuse", if_interrupted="Stopped. Runs carry on with the next worker.")


@app.command()
def up(settings: SettingsFile = None) -> None:
    """Run embedded Temporal and a worker in the foreground."""
    worker(settings)


@app.command()
def down(settings: SettingsFile = None) -> None:
    """Stop this Forge home's workers and its embedded Temporal. Runs carry on with `forge resume`."""

    async def command() -> None:
        from contextlib import suppress

        import psutil

        from adapters.home import forge_home
        from adapters.programs.temporal import EmbeddedTemporal, stop_process
        from contracts.errors import BadInput
        from forge.attendance import worker_pids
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
