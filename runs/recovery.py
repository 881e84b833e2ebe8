"""Making Temporal agree with the store about a run that has not ended. Its events are enough to start it again."""

from datetime import UTC, datetime, timedelta

from temporalio.client import Client, WorkflowExecutionDescription, WorkflowExecutionStatus
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.service import RPCError, RPCStatusCode

from contracts.ports.store import Runs
from contracts.run import RunSpec
from workflows.inputs import Start
from workflows.kernel.decisions import terminated
from workflows.kernel.fold import fold
from workflows.kernel.state import State


async def describe(client: Client, workflow_id: str) -> WorkflowExecutionDescription | None:
    try:
        return await client.get_workflow_handle(workflow_id).describe(rpc_timeout=timedelta(seconds=5))
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        return None


async def status_of(client: Client, workflow_id: str) -> WorkflowExecutionStatus | None:
    description = await describe(client, workflow_id)
    return description.status if description else None


async def revive(client: Client, runs: Runs, state: State) -> bool:
    """False if it was terminated, and is now recorded as cancelled."""
    status = await status_of(client, state.spec.workflow_id)
    if status == WorkflowExecutionStatus.TERMINATED:
        await record_termination(runs, state.spec.run_id)
    elif status != WorkflowExecutionStatus.RUNNING:
        await start(client, state.spec)
    return status != WorkflowExecutionStatus.TERMINATED


async def start(client: Client, spec: RunSpec) -> None:
    await client.start_workflow(
        "ForgeTicket",
        Start(run_id=spec.run_id),
        id=spec.workflow_id,
        task_queue=spec.task_queue,
        id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
        static_summary=f"{spec.definition.name} run {spec.run_id[:8]}",
    )


async def record_termination(runs: Runs, run_id: str) -> State:
    """A terminated workflow runs no more code, so its ending is written for it."""
    state, events = terminated(fold(await runs.events(run_id)), datetime.now(UTC))
    if events:
        await runs.append(run_id, events, state.status)
    return state
