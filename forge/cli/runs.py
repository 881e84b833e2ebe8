"""Commands that make a run or a branch: demo, run, export."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from forge.cli.common import AsJson, Run, SettingsFile, WhichRepository, with_session
from forge.cli.conclusion import NOTHING_LOST, conclude
from forge.terminal import say, say_json

if TYPE_CHECKING:
    from forge.session import Session
    from runs.create import RunRequest
    from views.status import Status

app = typer.Typer()


@app.command()
def demo(settings: SettingsFile = None, as_json: AsJson = False) -> None:
    """Fix a failing test in a small new repository, with your model or else a local one."""

    async def command(session: "Session") -> "Status":
        from forge.setup.demo import prepare

        return await _start(*await prepare(session), as_json=as_json)

    conclude(with_session(settings, command, "refuse", if_interrupted=NOTHING_LOST), None, as_json)


@app.command()
def run(
    goal: Annotated[str, typer.Argument(metavar="GOAL", help="What to do, in your own words.")],
    repo: Annotated[
        list[str] | None, typer.Option(metavar="PATH_OR_URL", help="Default: this one. Repeat it for a fan-out.")
    ] = None,
    base: Annotated[str | None, typer.Option(metavar="REF", help="Where to start. Default: HEAD.")] = None,
    workflow: Annotated[str, typer.Option(metavar="NAME_OR_FILE", help="The definition to run.")] = "change",
    check: Annotated[list[str] | None, typer.Option(metavar="CMD", help="A check. May be repeated.")] = None,
    no_checks: Annotated[bool, typer.Option("--no-checks", help="Deliver the branch unverified.")] = False,
    earlier: Annotated[str | None, typer.Option("--from", metavar="RUN", help="Go on from that run's result.")] = None,
    pr: Annotated[bool, typer.Option("--pr", help="Open a pull request, in a repository of a project's.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Pass planning gates, on the record.")] = False,
    detach: Annotated[bool, typer.Option("--detach", help="Leave a worker behind and return.")] = False,
    settings: SettingsFile = None,
    as_json: AsJson = False,
) -> None:
    """Take a goal to a verified branch. Your checkout is not touched."""

    async def command(session: "Session") -> "Status":
        from runs.create import RunRequest

        request = RunRequest(goal, repo or (), base, workflow, check or (), no_checks, earlier, yes)
        if pr:
            from forge.cli.pull_request_option import as_pull_request

            request = await as_pull_request(session.services, request)
        return await _start(session, request, as_json=as_json, detach=detach)

    conclude(with_session(settings, command, "refuse", if_interrupted=NOTHING_LOST), settings, as_json)


@app.command()
def export(run: Run, repo: WhichRepository = None, settings: SettingsFile = None, as_json: AsJson = False) -> None:
    """Make a branch of a run's work so far, marked unverified."""

    async def command(session: "Session") -> None:
        from runs import export

        exported = await export.export(session, await session.find_run(run), repo)
        return say_json(exported) if as_json else say(f"Exported, unverified, as {exported.branch}")

    with_session(settings, command)


async def _start(session: "Session", request: "RunRequest", *, as_json: bool, detach: bool = False) -> "Status":
    from runs.create import create_run

    state = await create_run(session, request)
    stream = sys.stderr if as_json else sys.stdout
    say(f"Run created: {state.spec.run_id}", stream)
    from forge.local import control

    return await (control.detach if detach else control.follow_new)(session, state, control.Watch(stream))
