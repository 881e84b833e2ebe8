"""Commands by which a person decides. Each is also a Temporal signal of the same name."""

import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from forge.cli.common import REFUSED, AsJson, Run, SettingsFile, with_session
from forge.cli.conclusion import EXIT_CODES, NOTHING_LOST, decide, report
from forge.terminal import warn

if TYPE_CHECKING:
    from forge.session import Session
    from views.status import Status
    from workflows.kernel.state import State

    Act = Callable[[Session, State], Awaitable[Status]]

app = typer.Typer()

RunOrAll = Annotated[str | None, typer.Argument(metavar="[RUN]", help="A run's id, or a unique prefix of it.")]
All = Annotated[bool, typer.Option("--all", help="Every run that has not ended.")]
Project = Annotated[str | None, typer.Option(metavar="NAME", help="Every run of this project that has not ended.")]
Text = Annotated[str, typer.Argument(metavar="TEXT")]
Note = Annotated[str | None, typer.Option(metavar="TEXT", help="For the agent, and for the record.")]
Step = Annotated[str | None, typer.Option(metavar="NAME", help="Which step, if several are waiting.")]
Artifact = Annotated[str | None, typer.Option(metavar="DIGEST", help="Refuse unless this is what is waiting.")]


@app.command()
def approve(
    run: Run,
    note: Note = None,
    step: Step = None,
    artifact: Artifact = None,
    settings: SettingsFile = None,
    as_json: AsJson = False,
) -> None:
    """Approve what is waiting, and carry on."""
    decide(run, settings, as_json, "approve", text=note, step=step, artifact=artifact)


@app.command()
def revise(run: Run, text: Text, step: Step = None, settings: SettingsFile = None, as_json: AsJson = False) -> None:
    """Send what is waiting back with feedback, or answer triage's questions."""
    decide(run, settings, as_json, "revise", text=text, step=step)


@app.command()
def ask(run: Run, text: Text, step: Step = None, settings: SettingsFile = None, as_json: AsJson = False) -> None:
    """Ask about what is waiting. The run stays at its gate."""
    decide(run, settings, as_json, "ask", text=text, step=step)


@app.command()
def choose(
    run: Run,
    option: Annotated[int, typer.Argument(metavar="N")],
    note: Note = None,
    step: Step = None,
    artifact: Artifact = None,
    settings: SettingsFile = None,
    as_json: AsJson = False,
) -> None:
    """Choose one of the options that are waiting, and carry on."""
    decide(run, settings, as_json, "choose", option=option, text=note, step=step, artifact=artifact)


@app.command()
def draft(
    run: Run,
    verb: Annotated[str, typer.Argument(metavar="add|update|remove|exclude")],
    words: Annotated[list[str], typer.Argument(metavar="[ID] [TITLE]")],
    text: Annotated[str | None, typer.Option("--text", metavar="TEXT", help="What it is to say.")] = None,
    repo: Annotated[str | None, typer.Option(metavar="NAME", help="The repository that it changes.")] = None,
    epic: Annotated[str | None, typer.Option(metavar="ID", help="A task's epic.")] = None,
    settings: SettingsFile = None,
    as_json: AsJson = False,
) -> None:
    """Edit the draft epics or tasks that are waiting. The run stays at its gate."""
    lines = [" ".join([verb, *words]), repo and f"repo: {repo}", epic and f"epic: {epic}", text]
    decide(run, settings, as_json, "draft", text="\n".join(filter(None, lines)))


@app.command()
def waive(
    run: Run,
    check: Annotated[str, typer.Argument(metavar="CHECK")],
    note: Note = None,
    step: Step = None,
    settings: SettingsFile = None,
    as_json: AsJson = False,
) -> None:
    """Let a check fail in the ways that the pause shows, on the record, and carry on."""
    decide(run, settings, as_json, "waive", check=check, text=note, step=step)


@app.command()
def retry(
    run: Run, note: Note = None, step: Step = None, settings: SettingsFile = None, as_json: AsJson = False
) -> None:
    """Carry a paused run on with a fresh budget. This never counts as an approval."""
    decide(run, settings, as_json, "retry", text=note, step=step)


@app.command()
def resume(
    run: RunOrAll = None,
    note: Note = None,
    step: Step = None,
    accept_changes: Annotated[bool, typer.Option("--accept-changes", help="Go on with changed settings.")] = False,
    every: All = False,
    project: Project = None,
    settings: SettingsFile = None,
    as_json: AsJson = False,
) -> None:
    """Carry on a run that paused, or whose worker was stopped or killed."""

    async def one(session: "Session", state: "State") -> "Status":
        from forge.local import control
        from forge.session import command_of

        if state.spec.ticket:  # the workers carry it on
            return await control.release(
                session, state, command_of("resume", text=note, step=step), accept_changes=accept_changes
            )
        watch = control.Watch(sys.stderr if as_json else sys.stdout, f"{state.spec.run_id[:8]} ")
        return await control.go_on(
            session, state, watch, command_of("resume", text=note, step=step), accept_changes=accept_changes
        )

    if run is not None and not (every or project):
        decide(run, settings, as_json, "resume", accept_changes=accept_changes, text=note, step=step)
    statuses, refused = with_session(
        settings, lambda session: _for_each(session, run, every, project, "resume", one), if_interrupted=NOTHING_LOST
    )
    report(statuses, as_json)
    raise typer.Exit(
        REFUSED if refused else max((EXIT_CODES[each.status] for each in statuses if not each.ticket), default=0)
    )


@app.command()
def steer(run: Run, text: Text, settings: SettingsFile = None, as_json: AsJson = False) -> None:
    """Tell the agent something. It hears it before its next model call."""
    _tell(run, False, None, settings, as_json, "steer", text=text)


@app.command()
def pause(
    run: RunOrAll = None,
    every: All = False,
    project: Project = None,
    settings: SettingsFile = None,
    as_json: AsJson = False,
) -> None:
    """Pause a run once its model call in flight is answered. With --project or --all, intake and writes stop too."""
    _tell(run, every, project, settings, as_json, "pause")


@app.command()
def cancel(
    run: RunOrAll = None,
    every: All = False,
    project: Project = None,
    settings: SettingsFile = None,
    as_json: AsJson = False,
) -> None:
    """Stop a run for good. Its work stays readable with `forge diff`."""
    _tell(run, every, project, settings, as_json, "cancel")


def _tell(
    run: str | None, every: bool, project: str | None, settings: Path | None, as_json: bool, name: str, **fields: Any
) -> NoReturn:
    async def one(session: "Session", state: "State") -> "Status":
        from forge.local import control
        from forge.session import command_of

        return await control.tell(session, state, command_of(name, **fields))

    statuses, refused = with_session(settings, lambda session: _for_each(session, run, every, project, name, one))
    report(statuses if run is None else statuses[0], as_json)
    raise typer.Exit(REFUSED if refused else 0)


async def _for_each(
    session: "Session", reference: str | None, every: bool, project: str | None, name: str, act: "Act"
) -> tuple[list["Status"], bool]:
    """Also says whether any run refused. With --all, one refusal does not stop the others."""
    import asyncio

    from contracts.errors import BadInput, ForgeError
    from contracts.run import UNFINISHED
    from forge.local import control
    from forge.local.status import current_status

    if (reference is not None) + every + (project is not None) != 1:
        raise BadInput("Give either a run or --all or --project.")
    if reference is not None:
        return [await act(session, await session.find_run(reference))], False
    await control.move_brake(session, project, name)
    few_at_once = asyncio.Semaphore(8)

    async def tolerant(run_id: str, of_a_ticket: bool) -> "Status | None":
        try:
            async with few_at_once if of_a_ticket else asyncio.Lock():
                state = await session.stored_state(run_id)
                return await (current_status if name == "pause" and state.pauses else act)(session, state)
        except ForgeError as error:
            warn(f"forge: {run_id[:8]}: {error}")
            return None

    records = await session.services.store.runs.matching(UNFINISHED, project)
    results = await asyncio.gather(*(tolerant(each.run_id, bool(each.ticket)) for each in records))
    return [result for result in results if result], None in results
