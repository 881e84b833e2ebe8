"""Asking Temporal for what the store cannot know: a pause for a broken store, or a workflow's termination."""

from contextlib import suppress
from datetime import timedelta

from temporalio.client import WorkflowExecutionStatus, WorkflowQueryFailedError
from temporalio.service import RPCError

import worker
from adapters.programs.temporal import EmbeddedTemporal
from contracts.errors import InfrastructureError
from forge.session import Session, run_prefix
from workflows.kernel.state import State


async def query_state(session: Session, reference: str, *, start_temporal: bool) -> State | None:
    prefix = run_prefix(reference)
    if not prefix.replace("-", "").isalnum():
        return None
    if not (start_temporal or _is_up(session)):
        return None
    client = await session.connect()
    with suppress(RPCError, WorkflowQueryFailedError):
        found = [each async for each in client.list_workflows(f"WorkflowId STARTS_WITH 'forge-{prefix}'", limit=50)]
        if len({each.id for each in found}) == 1:
            async with worker.workflow_worker(client, session.services, found[0].task_queue):
                handle = client.get_workflow_handle(found[0].id)
                state: State | None = await handle.query("state", result_type=State, rpc_timeout=timedelta(seconds=15))
                return state
    return None


async def was_terminated(session: Session, state: State) -> bool:
    with suppress(RPCError, InfrastructureError):
        if _is_up(session):
            handle = (await session.client()).get_workflow_handle(state.spec.workflow_id)
            return (await handle.describe()).status == WorkflowExecutionStatus.TERMINATED
    return False


def _is_up(session: Session) -> bool:
    return bool(session.settings.temporal.address or EmbeddedTemporal(session.home).find())
