"""The workflow on a real Temporal server, with a plain client, so a failing workflow task would show."""

import asyncio
import json

import pytest
from temporalio.client import WorkflowFailureError
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.testing import WorkflowEnvironment
from temporalio.worker import Replayer

from adapters.programs.installer import TEMPORAL, find_program
from adapters.programs.temporal import EmbeddedTemporal
from catalog.nodes import NODES
from contracts.run import StoredRun
from tests.support.repos import FIX
from tests.support.task import task_reply
from tests.support.wire import Hold, finish
from workflows.kernel.fold import fold
from workflows.kernel.state import State
from workflows.ticket import ForgeTicket

pytestmark = pytest.mark.quick_check


@pytest.fixture
def client(runner, shared_home):
    return runner.run(EmbeddedTemporal(shared_home).connect())[0]


def on_temporal(bench, client, scenario, *arguments):
    async def play():
        queue = bench.run_id
        async with (
            bench.services.workflow_worker(client, queue),
            bench.services.activity_workers(client, queue).running(),
        ):
            inputs = arguments or [StoredRun(run_id=bench.run_id)]
            handle = await client.start_workflow("ForgeTicket", args=inputs, id=bench.run_id, task_queue=queue)
            return await asyncio.wait_for(scenario(handle), 100)

    return bench.wait(play())


async def until(handle, condition):
    while not ((state := await handle.query("state", result_type=State)) and condition(state)):
        await asyncio.sleep(0.05)
    return state


def stored(bench):
    return bench.wait(bench.services.store.runs.events(bench.run_id))


def test_folding_the_event_table_gives_the_workflows_state(bench, client, repo, wire):
    wire.play(finish("blocked"), FIX, finish())
    bench.start(repo)

    async def scenario(handle):
        paused = await until(handle, lambda state: state.status == "awaiting_intervention")
        await handle.signal("resume", {"text": "go on"})
        await handle.result()
        await Replayer(workflows=[ForgeTicket], data_converter=pydantic_data_converter).replay_workflow(
            await handle.fetch_history()
        )
        return paused, await handle.query("state", result_type=State)

    paused, final = on_temporal(bench, client, scenario)
    assert final.facts.delivery.branch == "forge/test"
    assert fold(stored(bench)) == final
    assert fold(stored(bench)[: paused.number]) == paused


def test_bad_signals_are_recorded_and_ignored(bench, client, repo, wire):
    wire.play(finish("blocked"))
    bench.start(repo)

    async def scenario(handle):
        await until(handle, lambda state: state.status == "awaiting_intervention")
        for name, arguments in [
            ("resume", ["text"]),
            ("resume", [{"step": 7}]),
            ("resume", [{}, {}]),
            ("aprove", []),
            ("resume", [False]),
        ]:
            await handle.signal(name, args=arguments)
        await handle.signal("cancel")
        return await handle.result()

    assert on_temporal(bench, client, scenario)["status"] == "cancelled"
    assert [event.body.kind for event in stored(bench)].count("command_refused") == 5
    assert "did you mean 'approve'?" in " ".join(getattr(each.body, "reason", "") for each in stored(bench))


@pytest.mark.parametrize("inputs", [["text"], [{"run_id": 7}], [{"run_id": "unknown"}], [{}, {}]], ids=json.dumps)
def test_bad_input_fails_the_workflow_instead_of_its_task(bench, client, repo, inputs):
    bench.start(repo)
    with pytest.raises(WorkflowFailureError):
        on_temporal(bench, client, lambda handle: handle.result(), *inputs)


def test_temporals_own_cancel_is_a_cancel(bench, client, repo, wire):
    wire.play(hold := Hold())
    bench.start(repo)

    async def scenario(handle):
        await asyncio.to_thread(hold.wait)
        await handle.cancel()
        with pytest.raises(WorkflowFailureError):
            await handle.result()

    on_temporal(bench, client, scenario)
    assert fold(stored(bench)).status == "cancelled"


def test_a_broken_invariant_pauses_on_the_last_good_state(bench, client, repo, wire, monkeypatch):
    wire.play(FIX, finish())
    bench.start(repo)

    async def scenario(handle):
        with monkeypatch.context() as patch:
            patch.setitem(NODES["implement"].__dict__, "outcomes", ())
            paused = await until(handle, lambda state: state.status == "awaiting_intervention")
        await handle.signal("resume")
        return paused, await handle.result()

    paused, result = on_temporal(bench, client, scenario)
    assert "has no outcome 'changed'" in paused.reason
    assert (paused.facts.change, result["status"], len(wire.requests)) == (None, "completed", 2)


@pytest.mark.slow
def test_continuing_as_new_loses_no_step_and_no_signal(bench, repo, wire):
    wire.otherwise = finish(artifact="text")
    bench.start(repo, "project-review")
    wire.play(*[wire.otherwise] * 5, FIX)
    eager = ["--dynamic-config-value", "limit.historyCount.suggestContinueAsNew=20"]
    program = str(bench.wait(find_program(TEMPORAL)))
    server = bench.wait(
        WorkflowEnvironment.start_local(
            dev_server_existing_path=program, dev_server_extra_args=eager, data_converter=pydantic_data_converter
        )
    )

    async def refusals():
        return sum(each.body.kind == "command_refused" for each in await bench.services.store.runs.events(bench.run_id))

    async def scenario(handle):
        result, sent = asyncio.create_task(handle.result()), 0
        while len(wire.requests) < 7 and not result.done():
            await handle.signal("nonsense")
            sent += 1
            while not result.done() and await refusals() < sent:
                await asyncio.sleep(0.05)
        return await result, sent, (await handle.describe()).run_id != handle.first_execution_run_id

    try:
        result, sent, continued = on_temporal(bench, server.client, scenario)
    finally:
        bench.wait(server.shutdown())
    kinds = [event.body.kind for event in stored(bench)]
    assert (result["status"], continued) == ("completed", True)
    assert (kinds.count("step_started"), kinds.count("command_refused"), len(wire.requests)) == (9, sent, 10)


def test_a_second_workflow_cannot_attach_to_a_run(bench, client, repo):
    bench.start(repo, workflow_id="the-first")
    with pytest.raises(WorkflowFailureError):
        on_temporal(bench, client, lambda handle: handle.result())


def test_a_signal_cannot_migrate_a_run_to_an_unpublished_graph(bench, client, repo, wire):
    wire.otherwise = task_reply
    bench.run(repo, "task")
    graph = bench.state.spec.definition.but(tickets=False)

    async def scenario(handle):
        await handle.signal(
            "migrate", {"id": "m", "definition": json.loads(graph.canonical()), "artifact": graph.digest}
        )
        return await until(handle, lambda state: "m" in state.command_ids)

    assert on_temporal(bench, client, scenario).spec.definition.tickets
