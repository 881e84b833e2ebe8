"""A run's status: from the store, and from Temporal when the store cannot know."""

from common.text import clip, one_line, suggest
from contracts.effects import UNRESOLVED
from contracts.errors import BadInput, InfrastructureError, StoreUnavailable
from contracts.ports.workspace import UNCHANGED
from contracts.run import FINISHED
from forge.local.worker_lock import WorkerLock
from forge.session import Session
from stations.plan.approval_gate import answer_name
from views.status import Status, artifacts_of, status_of
from workflows.kernel.decisions import terminated
from workflows.kernel.state import State

MAX_SHOWN_CHARS = 20_000


async def look_up(session: Session, reference: str) -> tuple[Status, bool]:
    """Also says whether the run has work to do and no worker."""
    try:
        state = await session.find_run(reference)
    except StoreUnavailable:
        from forge.local.temporal_status import query_state

        if queried := await query_state(session, reference, start_temporal=True):
            return await current_status(session, queried), False
        raise
    state, unattended = await as_it_stands(session, state)
    if unattended:  # either its worker died, or it paused and could not record that
        from forge.local.temporal_status import query_state

        state = await query_state(session, state.spec.run_id, start_temporal=False) or state
    return await current_status(session, state), unattended and state.status == "running"


async def as_it_stands(session: Session, state: State) -> tuple[State, bool]:
    """A stored state, ended if its workflow was terminated, and whether it has work to do and no worker."""
    if state.status not in FINISHED:
        from forge.local.temporal_status import was_terminated

        if await session.has_lost_its_workflow(state) or await was_terminated(session, state):
            return terminated(state, state.at)[0], False
    on_a_fleet = session.settings.temporal.address and not state.spec.has_its_own_queue
    unattended = (
        state.status == "running" and not on_a_fleet and WorkerLock.of_run(session.home, state.spec).holder() is None
    )
    return state, unattended


async def current_status(session: Session, state: State) -> Status:
    store = session.services.store
    try:
        status, digests = status_of(state, await store.journals.attempts(state.spec.run_id)), artifacts_of(state)
        gates = []
        for gate in status.waiting:
            step = state.steps[gate.step]
            answered = step.question or (step.edit and step.answered)
            shown = digests.get(answer_name(gate.name), gate.artifact) if answered else gate.artifact
            text = clip((await store.blobs.get(shown)).decode(errors="replace"), MAX_SHOWN_CHARS)
            gates.append(gate.but(text=text) if gate.signals else gate)
        record, effects = await store.runs.record(status.run_id), await store.effects.of_run(status.run_id)
    except (StoreUnavailable, InfrastructureError):
        return status_of(state, ())
    waiting = [each for each in effects if each.effect.step and each.status == "intended" and each.evidence]
    brake = await store.brakes.reason(status.project) if status.project and state.status not in FINISHED else None
    held = (
        WorkerLock.of_run(session.home, state.spec).suspension()
        or (record and record.held)
        or next((f"{each.effect} will be tried again. {each.evidence}" for each in waiting), status.held)
    )
    if state.cancelling and (doubt := next((each for each in waiting if each.in_doubt_since), None)):
        brake = (
            f"It is being cancelled, and waits to learn whether {doubt.effect} landed. {brake or doubt.evidence}\n"
            f"If you know, say so: `forge effect reconcile {doubt.id[:10]} --absent`, or `--landed`."
        )
    undelivered = [
        f"{each.id[:10]} {each.effect}: {each.evidence}"
        for each in effects
        if each.status in UNRESOLVED and not each.effect.step
    ]
    return status.but(
        waiting=gates, held=brake or (held if state.status == "running" else None), undelivered=undelivered
    )


async def work_so_far(session: Session, state: State, repository: str | None = None) -> str | None:
    """The result of a completed run, and otherwise the last tree that an agent left."""
    if repository is not None and repository not in state.spec.others:
        raise BadInput(
            f"The run has no further repository '{one_line(repository)}'; {suggest(repository, state.spec.others)}"
        )
    facts = state.scope(repository).facts
    steps = [name for name, step in state.spec.definition.steps.items() if step.repository == repository]
    latest = (
        None
        if state.status == "completed" or facts.delivery
        else await session.services.store.journals.latest_snapshot(state.spec.run_id, steps)
    )
    return None if latest == UNCHANGED else latest or facts.snapshot


async def patch_of(session: Session, state: State, repository: str | None, *, binary: bool = False) -> bytes:
    snapshot, scope = await work_so_far(session, state, repository), state.scope(repository)
    return await session.services.workspaces.diff(
        scope.repository, snapshot, since=scope.merge_base.fork, binary=binary
    )
