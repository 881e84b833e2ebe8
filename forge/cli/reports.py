"""Commands that only read: list, status, timeline, report, diff, artifact, transcript."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from forge.cli.common import AsJson, Run, SettingsFile, WhichRepository, with_session
from forge.terminal import say, say_bytes, say_json, table

if TYPE_CHECKING:
    from forge.session import Session

app = typer.Typer()


@app.command("list")
def list_runs(settings: SettingsFile = None, as_json: AsJson = False) -> None:
    """List the runs, newest first."""

    async def command(session: "Session") -> None:

        runs = await session.services.store.runs.starting_with()
        if as_json:
            return say_json(runs)
        rows = [
            (
                run.run_id[:8],
                run.status,
                f"{run.created_at.astimezone():%Y-%m-%d %H:%M}",
                run.definition,
                " ".join(filter(None, [run.ticket, run.title])),
            )
            for run in runs
        ]
        header = ("RUN", "STATUS", "CREATED", "WORKFLOW", "GOAL")
        return say(table([header, *rows]) if rows else 'No runs yet. Try `forge demo`, or `forge run "GOAL"`.')

    with_session(settings, command)


@app.command()
def status(run: Run, settings: SettingsFile = None, as_json: AsJson = False) -> None:
    """Show where a run is, what it has cost, and what to do next."""

    async def command(session: "Session") -> None:
        from forge.cli.summary import describe
        from forge.local.status import look_up

        found, unattended = await look_up(session, run)
        return say_json(found) if as_json else say(describe(found, unattended=unattended))

    with_session(settings, command)


@app.command()
def timeline(
    run: Run,
    offset: Annotated[int, typer.Option(min=0, metavar="N", help="Skip the first N entries.")] = 0,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="Show N at most.")] = None,
    settings: SettingsFile = None,
    as_json: AsJson = False,
) -> None:
    """Show a run's observations, commands, station attempts and effects, in order."""

    async def command(session: "Session") -> None:
        from common.text import one_line
        from views.timeline import timeline_of

        store, run_id = session.services.store, (await session.find_run(run)).spec.run_id
        entries = (await timeline_of(store, run_id))[offset:][:limit]
        rows = [
            (f"{each.at.astimezone():%Y-%m-%d %H:%M:%S}", each.step or "", one_line(each.text, 300)) for each in entries
        ]
        return say_json(entries) if as_json else say(table(rows))

    with_session(settings, command)


@app.command()
def report(
    run: Run,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: forge-RUN.html, here.")] = None,
    settings: SettingsFile = None,
) -> None:
    """Write a run's page as one self-contained HTML file."""

    async def command(session: "Session") -> None:
        from forge.server.console.pages import report_of

        state = await session.find_run(run)
        file = output or Path(f"forge-{state.spec.run_id[:8]}.html")
        file.write_text(await report_of(session, state), encoding="utf-8")
        say(f"Wrote {file}")

    with_session(settings, command)


@app.command()
def diff(run: Run, repo: WhichRepository = None, settings: SettingsFile = None, as_json: AsJson = False) -> None:
    """Show a run's change against its base: the result, or the work so far."""

    async def command(session: "Session") -> None:
        from forge.local.status import patch_of

        patch = await patch_of(session, await session.find_run(run), repo, binary=True)
        return say_json({"diff": patch.decode(errors="replace")}) if as_json else say_bytes(patch)

    with_session(settings, command)


@app.command()
def artifact(
    run: Run,
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Leave it out to list them.")] = None,
    settings: SettingsFile = None,
    as_json: AsJson = False,
) -> None:
    """Print one of a run's artifacts, or list them."""

    async def command(session: "Session") -> None:
        from common.text import one_line, suggest
        from contracts.errors import BadInput
        from views.status import artifacts_of

        digests = artifacts_of(await session.find_run(run))
        if name is None:
            return say_json(dict(digests)) if as_json else say("\n".join(digests))
        if name not in digests:
            raise BadInput(f"The run has no artifact '{one_line(name)}'; {suggest(name, digests)}")
        content = await session.services.store.blobs.get(digests[name])
        if as_json:
            return say_json({"name": name, "digest": digests[name], "text": content.decode(errors="replace")})
        return say_bytes(content)

    with_session(settings, command)


@app.command()
def transcript(
    run: Run,
    step: Annotated[str | None, typer.Argument(metavar="[STEP]", help="Only this step.")] = None,
    settings: SettingsFile = None,
    as_json: AsJson = False,
) -> None:
    """Show every prompt, reply and tool result of a run."""

    async def command(session: "Session") -> None:
        from common.text import one_line, suggest
        from contracts.errors import BadInput
        from views.transcript import entries_of, in_full, is_readable

        state = await session.find_run(run)
        if step is not None and step not in state.steps:
            raise BadInput(f"The run has no step '{one_line(step)}'; {suggest(step, state.steps)}")
        everything = entries_of(session.services.store.journals, state.spec.run_id)
        entries = (entry async for entry in everything if step in (None, entry.step))
        if as_json:
            return say_json([entry async for entry in entries])
        async for entry in entries:
            if is_readable(entry.message):
                say(in_full(entry))
        return None

    with_session(settings, command)
