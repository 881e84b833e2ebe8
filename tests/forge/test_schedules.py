import asyncio
import uuid
from contextlib import AsyncExitStack

import pytest
from temporalio.client import ScheduleOverlapPolicy, WorkflowFailureError

from adapters.temporal import Temporal
from contracts.run import Admission
from forge.server.schedules import synchronise
from tests.support.repos import FIX, GREP_CHECK, forge_branches
from tests.support.wire import finish

CHECKS = {"commands": [GREP_CHECK]}


async def until(look):
    async with asyncio.timeout(60):
        while not (found := await look()):
            await asyncio.sleep(0.1)
    return found


def test_a_schedule_on_temporal(bench, shared_home, repo, wire):
    queue = f"schedules-{uuid.uuid4()}"
    table = {"cron": "30 6 29 2 *", "timezone": "Asia/Tokyo", "goal": "Fix add", "repo": str(repo)}
    bench.configure(checks=CHECKS, temporal={"task_queue": queue}, schedules={"leap": table})
    services = bench.services
    vars(services)["temporal"] = Temporal(bench.settings.temporal, shared_home)
    client = bench.wait(services.temporal.client())
    schedule = client.get_schedule_handle(f"forge-schedule:{queue}:leap")
    wire.play(finish("blocked"), FIX, finish())

    async def info():
        return (await schedule.describe()).info

    async def refusal(workflow):
        with pytest.raises(WorkflowFailureError) as failure:
            await workflow.result()
        return str(failure.value.cause)

    async def start_by_hand(request):
        workflow_id = f"{services.schedules.workflow_prefix('leap')}-{uuid.uuid4()}"
        return await refusal(await client.start_workflow("ForgeTicket", request, id=workflow_id, task_queue=queue))

    async def has_skipped():
        return (await info()).num_actions_skipped_overlap

    async def starts_once_more():
        await schedule.trigger(overlap=ScheduleOverlapPolicy.ALLOW_ALL)
        return (await info()).recent_actions[1:]

    async def is_removed():
        await synchronise(client, bench.settings.but(schedules={}), services.schedules)
        return schedule.id not in [each.id async for each in await client.list_schedules()]

    async def scenario():
        await synchronise(client, bench.settings, services.schedules)
        assert f"{(await info()).next_action_times[0]:%m-%d %H:%M}" == "02-28 21:30"
        assert (await info()).num_actions == 0
        assert "not under local_roots" in await start_by_hand({"goal": "Mine", "repo": str(repo)})
        assert "from the settings" in await start_by_hand({"schedule": "leap", "goal": "Mine"})
        forged = asyncio.create_task(start_by_hand({"schedule": "leap"}))
        await schedule.trigger()
        (run,) = await until(lambda: services.store.runs.matching(["awaiting_intervention"]))
        assert "Only its Temporal Schedule" in await forged

        await schedule.trigger()
        await until(has_skipped)
        second, *_ = await until(starts_once_more)
        assert "is open" in await refusal(client.get_workflow_handle(second.action.workflow_id))

        workflow = client.get_workflow_handle(run.workflow_id)
        await workflow.signal("resume")
        assert [(await workflow.result())["branch"]] == forge_branches(repo)
        assert len(await services.store.runs.starting_with()) == 1

        await schedule.pause()
        changed = bench.settings.but(schedules={"leap": table | {"timezone": "UTC"}})
        await synchronise(client, changed, services.schedules)
        updated = (await schedule.describe()).schedule
        assert (updated.spec.time_zone_name, updated.state.paused) == ("UTC", True)
        await until(is_removed)

    async def with_workers():
        async with AsyncExitStack() as workers:
            await workers.enter_async_context(services.workflow_worker(client, queue))
            await workers.enter_async_context(services.activity_workers(client, queue).running(admissions=True))
            await scenario()

    bench.wait(with_workers())


def test_a_projects_schedule_opens_a_pull_request(desk, github, wire, monkeypatch):
    desk = desk(github)
    desk.configure(schedules={"weekly": {"cron": "@weekly", "goal": "Fix add", "project": "shop"}})
    monkeypatch.setattr(type(desk.services.schedules), "has_started", lambda *_: asyncio.sleep(0, True))
    wire.play(FIX, finish())
    run_id = str(uuid.uuid4())
    desk.wait(desk.temporal.admit(Admission(schedule="weekly", run_id=run_id, workflow_id="scheduled")))
    desk.work()
    assert desk.states[run_id].status == "completed"
    assert len(github.pulls(desk.repository)) == 1
