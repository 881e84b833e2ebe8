"""A run's status: from the store, and from Temporal when the store cannot know."""

from contracts.errors import StoreUnavailable
from contracts.workspace import UNCHANGED
from forge.attendance import Claim
from forge.session import Session
from views.status import Status, status_of
from workflows.state import State


async def look_up(session: Session, reference: str) -> tuple[Status, bool]:
    """Also says whether the run has work to do and no worker."""
    try:
        state = await session.find_run(reference)
    except StoreUnavailable:
        from forge.fallback import query_state

        if queried := await query_state(session, reference, start_temporal=True):
            return await current_status(session, queried), False
        raise
    unattended = state.status == "running" and Claim(session.home, state.spec.run_id).holder() is None
    if unattended:  # either its worker died, or it paused and could not record that
        from forge.fallback import query_state

        state = await query_state(session, state.spec.run_id, start_temporal=False) or state
    return await current_status(session, state), unattended and state.status == "running"


async def current_status(session: Session, state: State) -> Status:
    try:
        return status_of(state, await session.services.store.journals.attempts(state.spec.run_id))
    except StoreUnavailable:
        return status_of(state, ())


async def work_so_far(session: Session, state: State) -> str | None:
    """The result of a completed run, and otherwise the last tree that an agent left."""
    journals = session.services.store.journals
    latest = None if state.status == "completed" else await journals.latest_snapshot(state.spec.run_id)
    return None if latest == UNCHANGED else latest or state.facts.snapshot
