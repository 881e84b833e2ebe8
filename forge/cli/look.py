"""Commands that only read: list, status, timeline, diff, artifact, transcript."""

from typing import Annotated

import typer

from forge.cli.common import AsJson, Run, SettingsFile, execute
from forge.terminal import say, say_bytes, say_json, table

app = typer.Typer()


@app.command("list")
def list_runs(settings: SettingsFile = None, as_json: AsJson = False) -> None:
    """List the runs, newest first."""

    async def command() -> None:
        from forge.session import Session

        runs = await Session.open(settings).services.store.runs.starting_with()
        if as_json:
            return say_json(runs)
        rows = [
            (run.run_id[:8], run.status, f"{run.created_at.astimezone():%Y-%m-%d %H:%M}", run.definition, run.title)
            for run in runs
        ]
        header = ("RUN", "STATUS", "CREATED", "WORKFLOW", "GOAL")
        return say(table([header, *rows]) if rows else 'No runs yet. Try `forge demo`, or `forge run "GOAL"`.')

    execute(command())


@app.command()
def status(run: Run, settings: SettingsFile = None, as_json: AsJson = False) -> None:
    """Show where a run is, what it has cost, and what to do next."""

    async def command() -> None:
        from forge.looking import look_up
        from forge.session import Session
        from forge.summary import describe

        found, unattended = await look_up(Session.open(settings), run)
        return say_json(found) if as_json else say(describe(found, unattended=unattended))

    execute(command())


@app.command()
def timeline(run: Run, settings: SettingsFile = None, as_json: AsJson = False) -> None:
    """Show a run's events, station attempts and effects, in order."""

    async def command() -> None:
        from contracts.text import one_line
        from forge.session import Session
        from views.timeline import timeline_of

        session = Session.open(settings)
        store, run_id = session.services.store, (await session.find_run(run)).spec.run_id
        entries = timeline_of(
            await store.runs.events(run_id), await store.journals.attempts(run_id), await store.effects.of_run(run_id)
        )
        rows = [
            (f"{each.at.astimezone():%Y-%m-%d %H:%M:%S}", each.step or "", one_line(each.text, 300)) for each in entries
        ]
        return say_json(entries) if as_json else say(table(rows))

    execute(command())


@app.command()
def diff(run: Run, settings: SettingsFile = None, as_json: AsJson = False) -> None:
    """Show a run's change against its base: the result, or the work so far."""

    async def command() -> None:
        from forge.looking import work_so_far
        from forge.session import Session

        session = Session.open(settings)
        state = await session.find_run(run)
        patch = await session.services.workspaces.diff(
            state.spec.repository, await work_so_far(session, state), binary=True
        )
        return say_json({"diff": patch.decode(errors="replace")}) if as_json else say_bytes(patch)

    execute(command())


@app.command()
def artifact(
    run: Run,
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Leave it out to list them.")] = None,
    settings: SettingsFile = None,
    as_json: AsJson = False,
) -> None:
    """Print one of a run's artifacts, or list them."""

    async def command() -> None:
        from contracts.errors import BadInput
        from contracts.text import one_line, suggest
        from forge.session import Session
        from views.status import artifacts_of

        session = Session.open(settings)
        digests = artifacts_of(await session.find_run(run))
        if name is None:
            return say_json(dict(digests)) if as_json else say("\n".join(digests))
        if name not in digests:
            raise BadInput(f"The run has no artifact '{one_line(name)}'; {suggest(name, digests)}")
        content = await session.services.store.blobs.get(digests[name])
        if as_json:
            return say_json({"name": name, "digest": digests[name], "text": content.decode(errors="replace")})
        return say_bytes(content)

    execute(command())


@app.command()
def transcript(
    run: Run,
    step: Annotated[str | None, typer.Argument(metavar="[STEP]", help="Only this step.")] = None,
    settings: SettingsFile = None,
    as_json: AsJson = False,
) -> None:
    """Show every prompt, reply and tool result of a run."""

    async def command() -> None:
        from contracts.errors import BadInput
        from contracts.text import one_line, suggest
        from forge.session import Session
        from views.transcript import entries_of, in_full

        session = Session.open(settings)
        state = await session.find_run(run)
        if step is not None and step not in state.steps:
            raise BadInput(f"The run has no step '{one_line(step)}'; {suggest(step, state.steps)}")
        everything = entries_of(session.services.store.journals, state.spec.run_id)
        entries = (entry async for entry in everything if step in (None, entry.step))
        if as_json:
            return say_json([entry async for entry in entries])
        async for entry in entries:
            say(in_full(entry))
        return None

    execute(command())
