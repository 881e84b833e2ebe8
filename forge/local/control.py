"""What the commands that start, continue and stop a run do with it, once it is stored."""

import asyncio
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from typing import TextIO

from adapters.home import subfolder
from catalog.graph.validation import roles_used
from common.text import one_line, suggest
from contracts.commands import Command
from contracts.errors import BadInput
from contracts.ports.store import EVERYTHING
from contracts.run import FINISHED
from forge.cli.progress import Progress
from forge.local.embedded_worker import LiveRun, attending
from forge.local.status import current_status
from forge.local.worker_lock import WorkerLock
from forge.session import Session, actor
from forge.terminal import say, warn
from runs.authority_changes import changed_authority
from views.status import Status
from workflows.kernel.policy import objection
from workflows.kernel.state import State

CANCEL_SECONDS = 20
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
    async with attending(session, state) as run:
        _show_address(run, watch)
        await run.ensure_workflow()
    _leave_a_worker(session, state.spec.run_id)
    return await current_status(session, state)


async def hand_over(session: Session, state: State, command: Command) -> Status:
    """For a caller that cannot stay to follow the run: the verdict, and a worker if the run now needs one."""
    if command.name not in ("steer", "pause", "cancel"):
        await _refuse_under_a_brake(session, state, command)
    status = await tell(session, state, command)
    if (
        status.status == "running"
        and state.spec.has_its_own_queue
        and not WorkerLock.of_run(session.home, state.spec).holder()
    ):
        _leave_a_worker(session.for_run(state), status.run_id)
    return status


def _leave_a_worker(session: Session, run_id: str) -> None:
    path = session.configuration.path
    with (subfolder(session.home, "logs") / f"{run_id}.log").open("ab") as log:
        subprocess.Popen(
            [sys.executable, "-P", "-m", "forge", "resume", run_id, *(["--settings", str(path)] if path else [])],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )


async def go_on(ambient: Session, state: State, watch: Watch, command: Command, *, accept_changes: bool) -> Status:
    """For a command that sets the run to work."""
    _refuse_if_finished(state, command)
    session = ambient.for_run(state)
    session.require_coherent()
    session.models_of(roles_used(state.spec.definition), state.spec.project)
    await _refuse_under_a_brake(session, state, command)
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
        if run.state.can_resume or not only_needs_a_worker:
            await run.decide(command)
        status = await _follow(run, progress)
    for gate in status.waiting if command.name == "draft" else ():
        if run.state.steps[gate.step].answered:  # an edit that was made needs no answer
            raise BadInput((gate.text or "").strip())
    return status


async def release(ambient: Session, state: State, command: Command, *, accept_changes: bool) -> Status:
    """End a pause, if there is one, without staying to follow the run."""
    authority = await changed_authority(ambient.for_run(state), state, accept=accept_changes)
    if state.can_resume or authority:
        return await tell(ambient, state, command.but(authority=authority))
    return await current_status(ambient, state)


async def move_brake(session: Session, project: str | None, command: str) -> None:
    """`pause` puts on the brake of a project, or of everything, and `resume` takes it off."""
    brakes, projects = session.services.store.brakes, session.settings.projects
    if project is not None and project not in projects:
        raise BadInput(
            f"No project is called '{one_line(project)}'; "
            f"{suggest(project, projects) if projects else 'the settings have none'}"
        )
    if command == "pause":
        await brakes.set(project or EVERYTHING, actor())
        if projects:
            warn(
                f"Intake and writes stay stopped until `forge resume {f'--project {project}' if project else '--all'}`."
            )
    elif command == "resume":
        await brakes.release(project or EVERYTHING)
        if project and (still := await brakes.reason(project)):
            raise BadInput(still)


async def tell(session: Session, state: State, command: Command) -> Status:
    """For a command that calls no model: a worker is started only for as long as the verdict takes."""
    _refuse_if_finished(state, command)
    try:
        session = session.for_run(state)
    except BadInput:  # a run whose settings file is gone or broken can still be given up
        session = Session(session.configuration)
    async with attending(session, state) as run:
        await run.ensure_workflow()
        command = command.but(text=session.words(command.text))
        if command.name == "cancel" and (suspension := WorkerLock.of_run(session.home, state.spec).suspension()):
            await run.send(command)  # or the worker would wake and deliver
            raise BadInput(f"The cancel is sent, and waits to be heard. {suspension}")
        await run.host()
        await run.decide(command)
        if command.name == "cancel":
            with suppress(TimeoutError):  # the status then says what it waits for
                await asyncio.wait_for(run.work(stations=False), CANCEL_SECONDS)
        else:
            await run.consult()
            await run.announce()
    return await current_status(session, run.state)


async def _follow(run: LiveRun, progress: Progress) -> Status:
    with progress.showing():
        await run.work(progress.update)
    return await current_status(run.session, run.state)


def _show_address(run: LiveRun, watch: Watch) -> None:
    if (page := run.session.temporal_page(run.state)) and not watch.label:
        say(f"Temporal Web UI: {page}", watch.stream)


def _refuse_if_finished(state: State, command: Command) -> None:
    if state.status in FINISHED:
        raise BadInput(f"Cannot {command.name}: {objection(state, command)}.")


async def _refuse_under_a_brake(session: Session, state: State, command: Command) -> None:
    if state.spec.project and (brake := await session.services.store.brakes.reason(state.spec.project)):
        raise BadInput(f"Cannot {command.name}. {brake}")
