"""Who is offered what on a run's page, with runs that are written straight to the store."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from adapters.temporal import Temporal
from contracts.run import Mention
from forge.local.control import RunControl
from forge.server.console.run.review import destination_of
from tests.support.bench import IMPLEMENT_ONLY
from tests.support.console import signed_in_client
from tests.support.office import STEP, at_a_gate, ended, paused, watching
from tests.support.repos import FIX
from tests.support.runs import DIGEST
from tests.support.stepped_console import application_of_bench, commands_of
from tests.support.wire import finish

pytestmark = [pytest.mark.quick_check, pytest.mark.slow]


@pytest.fixture
def started(monkeypatch):
    """The runs that were given a worker. None is really started."""
    run_ids = []

    async def start_and_detach(control, state, output):
        run_ids.append(state.spec.run_id)

    monkeypatch.setattr(RunControl, "start_and_detach", start_and_detach)
    return run_ids


def buttons(client, run):
    return re.findall(r'<button[^>]* name="name" value="(.*?)"', client.get(f"/runs/{run}").text)


def test_only_an_admin_chooses_a_model_accepts_settings_or_is_led_to_temporal(office, monkeypatch):
    monkeypatch.setattr(Temporal, "page_of", lambda temporal, workflow_id: "http://127.0.0.1:1/workflow")
    run = office.run("Fix add", paused("Too long.", "context"), mode="local")
    clients = {role: office.client(office.operator(f"an-{role}", role)) for role in ("viewer", "approver", "admin")}
    pages = {role: client.get(f"/runs/{run}").text for role, client in clients.items()}
    assert "<button" not in pages["viewer"].partition("<main")[2]
    assert "An admin can go on" in pages["approver"] and not re.search('name="(model|accept)"', pages["approver"])
    assert re.search('name="model"[^>]* required', pages["admin"])
    assert [role for role, page in pages.items() if ">Temporal<" in page] == ["admin"]
    approver = clients["approver"]
    for fields in (
        {"name": "resume", "model": "big"},
        {"name": "resume", "accept": "yes"},
        {"name": "fork", "model": "x"},
    ):
        assert approver.post(f"/runs/{run}", data={"key": approver.key, **fields}).status_code == 403


def test_a_follow_up_goes_where_an_agent_will_read_it(office):
    histories = {
        "steer": [(), at_a_gate(), paused("Spent.", "budget")],
        "resume": [paused("Which way?")],
        "continue": [ended("cancelled"), watching("CI", "CI is running")],
    }
    for command, cases in histories.items():
        for history in cases:
            state = office.wait(office.app.services.states.of(office.run("Fix add", history)))
            assert destination_of(state).command == command
    on_a_persons_pull = office.run("Fix add", ended("cancelled"), mention=Mention(author="lead", text="0" * 64))
    assert destination_of(office.wait(office.app.services.states.of(on_a_persons_pull))) is None
    client = office.client(office.operator("ada", "approver"))
    fields = {"key": client.key, "name": "follow-up", "goes_as": "steer", "text": "My words"}
    late = client.post(f"/runs/{office.run('Fix add', ended('cancelled'))}", data=fields)
    assert late.status_code == 409 and "has moved on" in late.text and "My words" in late.text


def test_a_follow_up_at_a_gate_on_the_change_is_sent_as_revise(office, monkeypatch):
    sent = []

    async def send(control, state, command):
        sent.append(command)

    monkeypatch.setattr(RunControl, "send_and_detach", send)
    run = office.run("Fix add", at_a_gate("Allow the change to a protected path", ("approve", "revise")))
    destination = destination_of(office.wait(office.app.services.states.of(run)))
    client = office.client(office.operator("ada", "approver"))
    bound = {"goes_as": destination.command, "step": destination.step, "artifact": destination.artifact}
    client.post(f"/runs/{run}", data={"key": client.key, "name": "follow-up", "text": "Leave CI alone", **bound})
    assert [(each.name, each.step, each.artifact, each.text) for each in sent] == [
        ("revise", STEP, DIGEST, "Leave CI alone")
    ]


def test_pause_holds_a_run_and_two_presses_of_continue_or_fork_start_one(bench, wire, repo, monkeypatch, started):
    wire.play(FIX, finish())
    bench.start(repo, IMPLEMENT_ONLY)
    client = signed_in_client(application_of_bench(bench, monkeypatch))

    def press(fields):
        answer = client.post(f"/runs/{bench.run_id}", data={"key": client.key, **fields}, follow_redirects=False)
        assert answer.status_code == 303, answer.text
        return answer.headers["location"]

    assert "pause" in buttons(client, bench.run_id)
    press({"name": "pause"})
    assert (bench.drive().pause, commands_of(bench)[0].actor, wire.requests) == ("paused", "the console", [])
    bench.resume()

    with client, ThreadPoolExecutor() as pool:  # inside `client`, the requests share an event loop
        for form in ({"name": "follow-up", "goes_as": "continue"}, {"name": "fork", "step": STEP, "turn": "1"}):
            first, second = pool.map(press, [form | {"text": "Go on"}] * 2)
            assert first == second and started[-1] in first
    assert len(started) == len(set(started)) == 2


def test_a_write_in_doubt_asks_whether_it_landed(office):
    run = office.run("Fix add", ended("cancelled"))
    key = office.refused_comment(run)
    client = office.client(office.operator("ada", "approver"))
    assert buttons(client, run)[:2] == ["replay", "look"]
    lease, record = office.wait(office.store.effects.lease(key, 60))
    office.wait(office.store.effects.conclude(key, lease, "indeterminate", "No reply.", None, in_doubt=True))
    assert buttons(client, run)[:3] == ["landed", "absent", "look"]
    client.post(f"/runs/{run}", data={"key": client.key, "name": "landed", "effect": record.id})
    assert [each.status for each in office.wait(office.store.effects.of_run(run))] == ["applied"]


def test_a_run_with_no_worker_can_be_given_one(office, started):
    run = office.run("Fix add", hours_ago=1, mode="local")
    client = office.client(office.operator("ada", "approver"))
    assert "carry-on" in buttons(client, run)
    assert "A worker is starting" in client.post(f"/runs/{run}", data={"key": client.key, "name": "carry-on"}).text
    assert started == [run]
