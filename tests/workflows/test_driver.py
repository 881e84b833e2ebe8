import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest

from contracts.commands import Cancel, Steer
from tests.support.repos import FIX
from tests.support.task import task_reply
from tests.support.wire import finish
from workflows.kernel.decisions import advance

pytestmark = pytest.mark.quick_check


def write_behind_the_workflows_back(bench):
    state, events, _ = advance(bench.state, Steer(id="elsewhere", text="From another history."), datetime.now(UTC))
    bench.wait(bench.services.store.runs.append(bench.run_id, events, state.status))


def stored_state(bench):
    return bench.wait(bench.services.states.of(bench.run_id))


@pytest.mark.parametrize("mode", ["local", "shared"])
def test_a_history_that_has_diverged_pauses_on_the_stored_state_and_can_go_on(bench, wire, repo, mode):
    wire.play(FIX, finish())
    bench.start(repo, mode=mode)
    write_behind_the_workflows_back(bench)
    status = bench.drive()
    assert (status.pause, stored_state(bench)) == ("diverged", bench.state)
    assert "diverged from its events in the store" in status.reason
    wire.otherwise = finish()
    assert bench.command("resume").verified


def test_a_command_that_meets_a_divergence_is_refused_but_a_cancel_holds(bench, wire, repo):
    wire.otherwise = task_reply
    for command, ending in (("approve", "awaiting_intervention"), ("cancel", "cancelled")):
        bench.run(repo, "task")
        write_behind_the_workflows_back(bench)
        status = bench.command(command)
        assert (status.status, status.decisions, stored_state(bench)) == (ending, (), bench.state)
        assert any(each.startswith(command) for each in bench.state.command_ids)


def test_a_store_that_was_restored_from_a_backup_pauses_the_run(bench, wire, repo):
    wire.otherwise = task_reply
    bench.run(repo, "task")
    with closing(sqlite3.connect(bench.home / "forge.db")) as live, closing(sqlite3.connect(":memory:")) as backup:
        live.backup(backup)
        bench.command("steer", text="Be brief.")
        assert stored_state(bench) == bench.state
        backup.backup(live)
    assert bench.command("approve").pause == "diverged"
    assert stored_state(bench) == bench.state
    assert bench.command("resume").waiting[0].text == "First plan.\n"


def test_a_cancel_that_arrives_while_a_diverged_runs_work_stops_is_kept(bench, wire, repo):
    bench.start(repo)
    write_behind_the_workflows_back(bench)
    bench.next_job().result.add_done_callback(lambda _: bench.workflow.signal(Cancel(id="meanwhile")))
    assert bench.command("steer", text="This meets the divergence.").status == "cancelled"
