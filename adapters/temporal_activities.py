"""Reads from Temporal which worker runs each of a workflow's activities, and fails those of a dead worker."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from pydantic import ValidationError

from adapters.temporal import Temporal
from contracts.ports.takeover import Heartbeat, RunningActivity

AT_ONCE = timedelta(milliseconds=1)  # zero would leave the delay to the retry policy


@dataclass(frozen=True)
class TemporalActivities:
    temporal: Temporal
    task_queue: str

    async def new_workflows(self, latest: int) -> list[str]:
        async with self.temporal.calling() as client:
            listed = client.list_workflows("ExecutionStatus = 'Running'", limit=latest, page_size=latest)
            return [each.id async for each in listed]

    async def of(self, workflow_id: str) -> list[RunningActivity]:
        from temporalio.api.enums.v1 import PendingActivityState

        description = await self.temporal.describe(workflow_id)
        if description is None or description.task_queue != self.task_queue:
            return []
        found = []
        for pending in description.raw_description.pending_activities:
            if pending.state == PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED:
                continue
            for payload in pending.heartbeat_details.payloads:
                with suppress(ValidationError):  # another release's, which is left to the heartbeat's timeout
                    heartbeat = Heartbeat.model_validate_json(payload.data)
                    found.append(RunningActivity(workflow_id, heartbeat, pending.last_heartbeat_time.ToDatetime()))
        return found

    async def give_up(self, activity: RunningActivity) -> bool:
        from temporalio.api.common.v1 import WorkflowExecution
        from temporalio.api.workflowservice.v1 import ResetStickyTaskQueueRequest
        from temporalio.exceptions import ApplicationError
        from temporalio.service import RPCError, RPCStatusCode

        async with self.temporal.calling() as client:
            handle = client.get_async_activity_handle(task_token=bytes.fromhex(activity.heartbeat.task_token))
            try:
                await handle.fail(ApplicationError("The worker died.", type="WorkerDied", next_retry_delay=AT_ONCE))
                # Otherwise the workflow's next task or query may first wait for the dead worker.
                execution = WorkflowExecution(workflow_id=activity.workflow_id)
                request = ResetStickyTaskQueueRequest(namespace=client.namespace, execution=execution)
                await client.workflow_service.reset_sticky_task_queue(request)
            except RPCError as error:
                if error.status != RPCStatusCode.NOT_FOUND:
                    raise
                return False
        return True
