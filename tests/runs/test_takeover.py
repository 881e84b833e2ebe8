import asyncio
from datetime import timedelta

import pytest

from common.worker_id import worker_id
from contracts.errors import InfrastructureError, StoreUnavailable
from contracts.ports.takeover import Heartbeat, RunningActivity
from runs import takeover
from runs.takeover import Takeover
from tests.support.runs import NOW

OTHER = -1


class Fleet:
    """The store and Temporal, with one activity that another worker runs. `meanwhile` follows each look at it."""

    def __init__(self, *, is_certain=False):
        self.is_certain = is_certain
        self.present = {worker_id(), OTHER}
        self.activity = RunningActivity("run", Heartbeat(worker=OTHER, task_token="00"), NOW)
        self.meanwhile = lambda: None
        self.looks = 0
        self.given_up = []
        self.leases_ended = set()
        self.claims_ended = set()
        self.takeover = Takeover(self, self, self)

    async def attend(self):
        if self.present is None:
            raise StoreUnavailable("It is down.")
        return set(self.present)

    async def of(self, workflow_id):
        self.looks += 1
        if self.looks > 1:
            self.meanwhile()
        return [self.activity] if self.activity and workflow_id == self.activity.workflow_id else []

    async def give_up(self, activity):
        self.given_up.append(activity)
        return True

    async def workflows(self, latest):
        return ["run"]

    async def new_workflows(self, latest):
        return ["run", "poll"]

    async def end_leases(self, workers):
        self.leases_ended |= workers

    async def end_claims(self, workers):
        self.claims_ended |= workers

    def finish(self):
        self.activity = None

    def beat(self):
        self.activity = self.activity._replace(heard_at=NOW + timedelta(seconds=1))

    def reconnect(self):
        self.present.add(OTHER)

    def lose_the_store(self):
        self.present = None

    def lose_temporal(self):
        raise InfrastructureError("It is down.")


@pytest.fixture(autouse=True)
def no_waits(monkeypatch):
    monkeypatch.setattr(takeover, "SILENCE_SECONDS", 0)
    monkeypatch.setattr(takeover, "WATCH_SECONDS", 0)


def test_a_silent_worker_that_is_present_keeps_its_activity(runner):
    fleet = Fleet()
    runner.run(fleet.takeover.rescue(["run"]))
    assert fleet.given_up == []


@pytest.mark.parametrize(("is_certain", "looks"), [(True, 1), (False, 2)])
def test_an_absent_workers_activity_is_given_up(runner, is_certain, looks):
    fleet = Fleet(is_certain=is_certain)
    fleet.present.remove(OTHER)
    runner.run(fleet.takeover.rescue(["run"]))
    assert (fleet.given_up, fleet.leases_ended, fleet.looks) == ([fleet.activity], {OTHER}, looks)


@pytest.mark.parametrize(("is_certain", "leases_ended"), [(True, {OTHER}), (False, set())])
def test_a_process_with_no_heartbeat_to_miss_keeps_its_leases_if_it_may_be_reconnecting(
    runner, is_certain, leases_ended
):
    fleet = Fleet(is_certain=is_certain)
    fleet.activity = None
    fleet.present.remove(OTHER)
    runner.run(fleet.takeover.rescue(["run"], gone={OTHER}))
    assert (fleet.claims_ended, fleet.leases_ended) == ({OTHER}, leases_ended)


@pytest.mark.parametrize(
    "meanwhile", [Fleet.beat, Fleet.finish, Fleet.reconnect, Fleet.lose_the_store, Fleet.lose_temporal]
)
def test_a_lost_connection_alone_is_not_taken_for_death(runner, meanwhile):
    fleet = Fleet()
    fleet.present.remove(OTHER)
    fleet.meanwhile = lambda: meanwhile(fleet)
    runner.run(fleet.takeover.rescue(["run"], gone={OTHER}))
    assert (fleet.given_up, fleet.leases_ended) == ([], set())


@pytest.mark.parametrize("workflow_id", ["run", "poll"])
def test_a_worker_asks_temporal_only_at_first_and_when_another_has_gone(runner, workflow_id):
    fleet = Fleet(is_certain=True)
    fleet.activity = fleet.activity._replace(workflow_id=workflow_id)

    async def turns():
        for _ in range(10):
            await asyncio.sleep(0)

    async def story():
        watching = asyncio.create_task(fleet.takeover.watch(look_at_once=True))
        await turns()
        assert (fleet.looks, fleet.given_up) == (2, [])
        fleet.present.remove(OTHER)
        await turns()
        assert (fleet.looks, fleet.given_up) == (4, [fleet.activity])
        watching.cancel()

    runner.run(story())
