"""Commands that start, continue and stop runs: demo, run, resume, approve, waive, export, cancel."""

import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from forge.cli.common import REFUSED, AsJson, Run, SettingsFile, execute
from forge.terminal import ask, can_ask, say, say_json, warn

if TYPE_CHECKING:
    from forge.session import Session
    from forge.starting import Request
    from views.status import Status
    from workflows.state import State

app = typer.Typer()

RunOrAll = Annotated[str | None, typer.Argument(metavar="[RUN]", help="A run's id, or a unique prefix of it.")]
All = Annotated[bool, typer.Option("--all", help="Every run that has not ended.")]

_EXIT_CODES = {"completed": 0, "running": 0, "failed": 1, "cancelled": 1, "waiting": 3, "awaiting_intervention": 3}
_NOTHING_LOST = "Stopped. Nothing is lost: `forge list` shows the run, and `forge resume RUN` carries it on."


@app.command()
def demo(settings: SettingsFile = None, as_json: AsJson = False) -> None:
    """Fix a failing test in a small new repository, with your model or else a local one."""

    async def command() -> "Status":
        from forge.demo import prepare
        from forge.session import Session

        return await _start(*await prepare(Session.open(settings, "refuse")), as_json=as_json)

    _conclude(execute(command(), if_interrupted=_NOTHING_LOST), None, as_json)


@app.command()
def run(
    goal: Annotated[str, typer.Argument(metavar="GOAL", help="What to do, in your own words.")],
    repo: Annotated[str | None, typer.Option(metavar="PATH_OR_URL", help="The repository. Default: this one.")] = None,
    base: Annotated[str | None, typer.Option(metavar="REF", help="Where to start. Default: HEAD.")] = None,
    workflow: Annotated[str, typer.Option(metavar="NAME_OR_FILE", help="The definition to run.")] = "change",
    check: Annotated[list[str] | None, typer.Option(metavar="CMD", help="A check. May be repeated.")] = None,
    no_checks: Annotated[bool, typer.Option("--no-checks", help="Deliver the branch unverified.")] = False,
    earlier: Annotated[str | None, typer.Option("--from", metavar="RUN", help="Go on from that run's result.")] = None,
    detach: Annotated[bool, typer.Option("--detach", help="Leave a worker behind and return.")] = False,
    settings: SettingsFile = None,
    as_json: AsJson = False,
) -> None:
    """Take a goal to a verified branch. Your checkout is not touched."""

    async def command() -> "Status":
        from forge.session import Session
        from forge.starting import Request

        request = Request(goal, repo, base, workflow, check or (), no_checks, earlier)
        return await _start(Session.open(settings, "refuse"), request, as_json=as_json, detach=detach)

    _conclude(execute(command(), if_interrupted=_NOTHING_LOST), settings, as_json)


@app.command()
def resume(
    run: RunOrAll = None,
    note: Annotated[str | None, typer.Option(metavar="TEXT", help="Guidance for the step that paused.")] = None,
    accept_changes: Annotated[bool, typer.Option("--accept-changes", help="Go on with changed settings.")] = False,
    every: All = False,
    settings: SettingsFile = None,
    as_json: AsJson = False,
) -> None:
    """Carry on a run that paused, or whose worker was stopped or killed."""

    async def one(session: "Session", state: "State") -> "Status":
        from forge import operating

        watch = operating.Watch(sys.stderr if as_json else sys.stdout, f"{state.spec.run_id[:8]} " if every else "")
        return await operating.go_on(session, state, watch, operating.Decision("resume", note, None, accept_changes))

    statuses, refused = execute(_for_each(run, every, settings, one), if_interrupted=_NOTHING_LOST)
    if not every:
        _conclude(statuses[0], settings, as_json)
    _report(statuses, as_json)
    raise typer.Exit(REFUSED if refused else max((_EXIT_CODES[each.status] for each in statuses), default=0))


@app.command()
def approve(run: Run, settings: SettingsFile = None, as_json: AsJson = False) -> None:
    """Allow what a paused run asks for, and carry on."""
    _decide(run, settings, as_json, name="approve")


@app.command()
def waive(
    run: Run,
    check: Annotated[str, typer.Argument(metavar="CHECK", help="The failing check's name.")],
    note: Annotated[str | None, typer.Option(metavar="TEXT", help="Why, for the record.")] = None,
    settings: SettingsFile = None,
    as_json: AsJson = False,
) -> None:
    """Let a check fail in the ways that the pause shows, on the record, and carry on."""
    _decide(run, settings, as_json, name="waive", check=check, note=note)


@app.command()
def export(run: Run, settings: SettingsFile = None, as_json: AsJson = False) -> None:
    """Make a branch of a run's work so far, marked unverified."""

    async def command() -> None:
        from forge import exporting
        from forge.session import Session

        session = Session.open(settings)
        exported = await exporting.export(session, await session.find_run(run))
        return say_json(exported) if as_json else say(f"Exported, unverified, as {exported.branch}")

    execute(command())


@app.command()
def cancel(run: RunOrAll = None, every: All = False, settings: SettingsFile = None, as_json: AsJson = False) -> None:
    """Stop a run for good. Its work stays readable with `forge diff`."""

    async def one(session: "Session", state: "State") -> "Status":
        from forge import operating

        return await operating.cancel(session, state)

    statuses, refused = execute(_for_each(run, every, settings, one))
    _report(statuses if every else statuses[0], as_json)
    raise typer.Exit(REFUSED if refused else 0)


def _decide(run: str, settings: Path | None, as_json: bool, **decision: Any) -> NoReturn:
    async def command() -> "Status":
        from forge import operating
        from forge.session import Session

        session, watch = Session.open(settings), operating.Watch(sys.stderr if as_json else sys.stdout)
        return await operating.go_on(session, await session.find_run(run), watch, operating.Decision(**decision))

    _conclude(execute(command(), if_interrupted=_NOTHING_LOST), settings, as_json)


async def _start(session: "Session", request: "Request", *, as_json: bool, detach: bool = False) -> "Status":
    from forge.starting import create_run

    state = await create_run(session, request)
    stream = sys.stderr if as_json else sys.stdout
    say(f"Run created: {state.spec.run_id}", stream)
    from forge import operating

    return await (operating.detach if detach else operating.follow_new)(session, state, operating.Watch(stream))


async def _for_each(
    reference: str | None, every: bool, settings: Path | None, act: "Callable[[Session, State], Awaitable[Status]]"
) -> tuple[list["Status"], bool]:
    """Also says whether any run refused. With --all, one refusal does not stop the others."""
    import asyncio

    from contracts.errors import BadInput, ForgeError
    from contracts.run import FINISHED
    from forge.session import Session

    if (reference is not None) == every:
        raise BadInput("Give either a run or --all.")
    session = Session.open(settings)
    if reference is not None:
        return [await act(session, await session.find_run(reference))], False

    async def tolerant(run_id: str) -> "Status | None":
        try:
            return await act(session, await session.stored_state(run_id))
        except ForgeError as error:
            warn(f"forge: {run_id[:8]}: {error}")
            return None

    records = await session.services.store.runs.starting_with()
    results = await asyncio.gather(*(tolerant(each.run_id) for each in records if each.status not in FINISHED))
    return [result for result in results if result], None in results


def _report(statuses: "Status | list[Status]", as_json: bool) -> None:
    from forge.summary import describe

    if as_json:
        say_json(statuses)
    else:
        listed = statuses if isinstance(statuses, list) else [statuses]
        say("\n".join(f"\n{describe(status)}" for status in listed) or "Every run has already ended.")


def _conclude(status: "Status", settings: Path | None, as_json: bool) -> NoReturn:
    _report(status, as_json)
    if status.status == "awaiting_intervention" and can_ask() and not as_json:
        words = "'approve', 'resume' or 'cancel'" if status.pause == "approval" else "'resume' or 'cancel'"
        answer = ask(f"\nType a note to go on with, or {words}. Enter leaves the run paused.\n>")
        if answer == "approve":
            approve(status.run_id, settings=settings)
        if answer == "cancel":
            with suppress(typer.Exit):
                cancel(status.run_id, settings=settings)
            raise typer.Exit(_EXIT_CODES["cancelled"])
        if answer:
            resume(status.run_id, note=None if answer == "resume" else answer, settings=settings)
    raise typer.Exit(_EXIT_CODES[status.status])
