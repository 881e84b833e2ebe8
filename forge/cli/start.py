"""Commands for getting started, and for stopping: init, check, doctor, worker, up, down."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from forge.cli.common import REFUSED, AsJson, SettingsFile, execute, with_session
from forge.terminal import say, say_json, warn

if TYPE_CHECKING:
    from forge.serving import Work
    from forge.session import Session

app = typer.Typer()


DEFAULT_PORT = 8787

Port = Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any free one.")]
LogFormat = Annotated[Literal["text", "json"], typer.Option("--log", help="The format of the log, on stderr.")]
Host = Annotated[str, typer.Option(metavar="ADDRESS", help="Where to listen. 0.0.0.0 is every interface.")]


@app.command()
def init(
    trust: Annotated[bool, typer.Option("--trust", help="Confirm the file that is already here.")] = False,
    project: Annotated[
        str | None, typer.Option(metavar="URL", help="Add a project for this repository on GitHub or Gitea.")
    ] = None,
    kind: Annotated[
        str | None, typer.Option(metavar="gitea|github", help="Of its host, if the address does not say.")
    ] = None,
    jira: Annotated[
        str | None, typer.Option(metavar="URL", help="Take its tickets from https://SITE/browse/KEY.")
    ] = None,
    email: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Of Forge's account in Jira.")] = None,
    approver: Annotated[
        list[str] | None, typer.Option(metavar="WHO", help="Whose word counts. May be repeated.")
    ] = None,
) -> None:
    """Write a commented forge.settings.toml here, with this repository's checks, or add a project to it."""

    async def command() -> None:
        from contracts.errors import BadInput
        from forge.initialising import confirm_existing, write_settings
        from forge.onboarding import add_project

        if project is None and any((kind, jira, email, approver)):
            raise BadInput("Those options describe a project. Give --project with its repository's address too.")
        if trust or project is None:
            say(confirm_existing() if trust else await write_settings())
        if project is not None:
            say(add_project(project, kind, jira, email, approver or []))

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
    """Try each real part: git, the store, the sandbox, Temporal, each project, and one short call to each model."""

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
        from forge.logs import start_logging
        from forge.serving import serve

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
        from forge.tidying import tidy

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
