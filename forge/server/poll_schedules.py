"""One Temporal Schedule for each project that polls, kept in step with the settings."""

from contextlib import suppress
from datetime import timedelta

from temporalio import client as temporal
from temporalio.service import RPCError

from contracts.settings import Settings


async def schedule(client: temporal.Client, settings: Settings) -> None:
    queue = settings.temporal.task_queue
    prefix = f"forge-poll:{queue}:"
    wanted = {prefix + name: (name, each.poll_seconds) for name, each in settings.projects.items() if each.poll_seconds}
    with suppress(RPCError):
        listed = [each.id async for each in await client.list_schedules() if each.id.startswith(prefix)]
        for unwanted in set(listed) - wanted.keys():
            await client.get_schedule_handle(unwanted).delete()
    for identity, (project, seconds) in wanted.items():
        plan = temporal.Schedule(
            action=temporal.ScheduleActionStartWorkflow(
                "ForgePoll", project, id=identity, task_queue=queue, execution_timeout=timedelta(hours=1)
            ),
            spec=temporal.ScheduleSpec(intervals=[temporal.ScheduleIntervalSpec(every=timedelta(seconds=seconds))]),
            policy=temporal.SchedulePolicy(
                overlap=temporal.ScheduleOverlapPolicy.SKIP, catchup_window=timedelta(seconds=10)
            ),
        )
        try:
            await client.create_schedule(identity, plan, trigger_immediately=True)
        except temporal.ScheduleAlreadyRunningError:
            with suppress(RPCError):  # an update needs its workflow to answer, and the schedule goes on as it was
                await _replace(client.get_schedule_handle(identity), plan)


async def _replace(handle: temporal.ScheduleHandle, plan: temporal.Schedule) -> None:
    await handle.update(lambda _: temporal.ScheduleUpdate(plan))
    await handle.trigger()
