"""The `ForgePoll` workflow, which a Temporal Schedule starts for each project. Its cursor is in the store."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

from workflows.queues import effect_queue
from workflows.temporal_runtime import HEARTBEAT_TIMEOUT


@workflow.defn(name="ForgePoll")
class ForgePoll:
    @workflow.run
    async def run(self, project: str) -> None:
        await workflow.execute_activity(
            "poll_project",
            project,
            task_queue=effect_queue(workflow.info().task_queue),
            start_to_close_timeout=timedelta(minutes=30),
            heartbeat_timeout=HEARTBEAT_TIMEOUT,
            retry_policy=RetryPolicy(maximum_attempts=1),  # the next poll is the retry
        )
