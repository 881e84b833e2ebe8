"""What the commands that start, continue and stop a run do with it, once it is stored."""

import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from typing import TextIO
from urllib.parse import quote

from adapters.home import subfolder
from catalog.validation import roles_used
from contracts.errors import BadInput
from contracts.run import FINISHED, Command
from forge.live import LiveRun, attending
from forge.looking import current_status
from forge.pinning import changed_authority
from forge.progress import Progress
from forge.session import Session
from forge.terminal import say
from views.status import Status
from workflows.policy import objection
from workflows.state import State

HANDOVER_SECONDS = 10  # for the worker of a run that has just paused to leave, with its old settings


@dataclass(frozen=True)
class Watch:
    """Where progress goes. The label tells runs apart when there are several."""

    stream: TextIO
    label: str = ""


async def follow_new(session: Session, state: State, watch: Watch) -> Status:
    async with attending(session, state) as run:
        _show_address(run, watch)
        await run.ensure_workflow()
        await run.host()
        return await _follow(run, Progress(session.services.store, state, watch.stream, watch.label))


async def detach(session: Session, state: State, watch: Watch) -> Status:
    """Leaves a worker behind, which exits when the run ends or needs a person."""
    run_id, path = state.spec.run_id, session.configuration.path
    async with attending(session, state) as run:
        _show_address(run, watch)
        await run.ensure_workflow()
    with (subfolder(session.home, "logs") / f"{run_id}.log").open("ab") as log:
        subprocess.Popen(
            [sys.executable, "-P", "-m", "forge", "resume", run_id, *(["--settings", str(path)] if path else [])],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    return await current_status(session, state)


async def go_on(ambient: Session, state: State, watch: Watch, command: Command, *, accept_changes: bool) -> Status:
    """For a command that sets the run to work."""
    _refuse_if_finished(state, command)
    session = ambient.for_run(state)
    session.require_coherent()
    session.models_of(roles_used(state.spec.definition))
    authority = await changed_authority(session, state, accept=accept_changes)
    progress = Progress(session.services.store, state, watch.stream, watch.label)
    await progress.skip_the_past()
    async with attending(session, state) as run:
        _show_address(run, watch)
        await run.ensure_workflow()
        await run.host(HANDOVER_SECONDS if state.status != "running" else 0)
        await run.consult()
        command = command.but(text=session.words(command.text), authority=authority)
        only_needs_a_worker = command.name == "resume" and not (command.text or authority)
        if run.state.status == "awaiting_intervention" or not only_needs_a_worker:
            await run.decide(command)
        return await _follow(run, progress)


async def tell(session: Session, state: State, command: Command) -> Status:
    """For a command that calls no model: a worker is started only for as long as the verdict takes."""
    _refuse_if_finished(state, command)
    with suppress(BadInput):  # a run whose settings file is gone or broken can still be given up
        session = session.for_run(state)
    async with attending(session, state) as run:
        await run.ensure_workflow()
        await run.host()
        await run.decide(command.but(text=session.words(command.text)))
        if command.name == "cancel":
            await run.work(stations=False)
        else:
            await run.consult()
    return await current_status(session, run.state)


async def _follow(run: LiveRun, progress: Progress) -> Status:
    with progress.showing():
        await run.work(progress.update)
    return await current_status(run.session, run.state)


def _show_address(run: LiveRun, watch: Watch) -> None:
    if run.session.ui and not watch.label:
        page = f"{run.session.ui}/namespaces/default/workflows/{quote(run.state.spec.workflow_id, safe='')}"
        say(f"Temporal Web UI: {page}", watch.stream)


def _refuse_if_finished(state: State, command: Command) -> None:
    if state.status in FINISHED:
        raise BadInput(f"Cannot {command.name}: {objection(state, command)}.")
