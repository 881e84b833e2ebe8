"""What the commands that start, continue and stop a run do with it, once it is stored."""

import getpass
import subprocess
import sys
import uuid
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, TextIO

from adapters.home import subfolder
from catalog.validation import roles_used
from contracts.errors import BadInput
from contracts.run import FINISHED, MAX_NOTE_CHARS, Command, workflow_id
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


@dataclass(frozen=True)
class Decision:
    """A way of letting a run go on."""

    name: Literal["resume", "approve", "waive"]
    note: str | None = None
    check: str | None = None
    accept_changes: bool = False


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


async def go_on(ambient: Session, state: State, watch: Watch, decision: Decision) -> Status:
    _refuse_if_finished(state, _command(decision.name))
    if len(decision.note or "") > MAX_NOTE_CHARS or len(decision.check or "") > 100:
        raise BadInput(f"A note can have {MAX_NOTE_CHARS:,} characters, and a check's name 100. Shorten it.")
    session = ambient.for_run(state)
    session.require_coherent()
    session.models_of(roles_used(state.spec.definition))
    authority = await changed_authority(session, state, accept=decision.accept_changes)
    progress = Progress(session.services.store, state, watch.stream, watch.label)
    await progress.skip_the_past()
    async with attending(session, state) as run:
        _show_address(run, watch)
        await run.ensure_workflow()
        await run.host(HANDOVER_SECONDS if state.status != "running" else 0)
        await run.consult()
        text = session.services.redact(decision.note or "").strip() or None
        if run.state.status == "awaiting_intervention" or text or authority or decision.name != "resume":
            await run.decide(_command(decision.name, text=text, check=decision.check, authority=authority))
        return await _follow(run, progress)


async def cancel(session: Session, state: State) -> Status:
    command = _command("cancel")
    _refuse_if_finished(state, command)
    with suppress(BadInput):  # a run whose settings file is gone or broken can still be given up
        session = session.for_run(state)
    async with attending(session, state) as run:
        await run.ensure_workflow()
        await run.host()
        await run.decide(command)
        await run.work(stations=False)
    return await current_status(session, run.state)


async def _follow(run: LiveRun, progress: Progress) -> Status:
    with progress.showing():
        await run.work(progress.update)
    return await current_status(run.session, run.state)


def _show_address(run: LiveRun, watch: Watch) -> None:
    if run.session.ui and not watch.label:
        page = f"{run.session.ui}/namespaces/default/workflows/{workflow_id(run.state.spec.run_id)}"
        say(f"Temporal Web UI: {page}", watch.stream)


def _refuse_if_finished(state: State, command: Command) -> None:
    if state.status in FINISHED:
        raise BadInput(f"Cannot {command.name}: {objection(state, command)}.")


def _command(name: str, **fields: Any) -> Command:
    try:
        actor = getpass.getuser()
    except (KeyError, OSError):
        actor = None
    return Command.model_validate({"id": str(uuid.uuid4()), "name": name, "actor": actor, **fields})
