from contracts.ports.store import EVERYTHING
from contracts.tickets.labels import MANAGED


def test_only_so_many_runs_work_at_once_and_a_waiting_run_does_not_count(desk, github):
    desk = desk(github, settings={"limits": {"max_active_runs": 1}})
    keys = [github.open(desk.scope, "Fix add", labels=[MANAGED]) for _ in range(2)]
    desk.hear()
    desk.deliver()
    desk.work(until="plan")
    first, second = desk.temporal.workflows
    busy = desk.temporal.workflows.pop(first)
    desk.key = desk.temporal.workflows[second].state.spec.ticket.key
    assert "waits its turn" in desk.settle().held
    assert desk.model.asked == ["You triage"]
    desk.temporal.workflows = {first: busy, **desk.temporal.workflows}
    assert (desk.settle().held, [len(github.said(key, "## Plan")) for key in keys]) == (None, [1, 1])


def test_the_daily_cap_holds_work_until_it_is_raised(desk, github):
    prices = {"wire": {"input": 10_000, "output": 0}}
    desk = desk(github, settings={"provider": {"prices": prices}, "limits": {"max_daily_cost_usd": 0.5}})
    assert "$1.0000" in desk.file().held
    assert len(desk.wire.requests) == 1
    desk.configure(limits={"max_daily_cost_usd": 5})
    assert desk.settle().status == "waiting"
    assert "$2.00" in github.comments(desk.key)[0]


def test_a_brake_stops_intake_and_writes_and_loses_nothing(desk, github):
    desk = desk(github)
    desk.file()
    github.say(desk.key, "/forge approve")
    desk.hear()
    desk.deliver()
    desk.work(until="build-deliver")
    desk.wait(desk.store.brakes.set(EVERYTHING, "lead"))
    later = github.open(desk.scope, "Another", labels=[MANAGED])
    github.requests.clear()
    assert "paused by lead" in desk.settle().held
    assert github.requests == []
    desk.wait(desk.store.brakes.release(EVERYTHING))
    assert desk.settle().pull_request and github.said(later, "## Plan")
