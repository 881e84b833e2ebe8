"""What a release left in Temporal and in the store goes on under this code. `record.py` saves a release's."""

import gzip
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from temporalio.api.history.v1 import History
from temporalio.client import WorkflowHistory
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.worker import Replayer

from adapters.store import SqlStore
from catalog import library
from contracts.run import FINISHED, Command
from tests.support.runs import NOW
from views.notices import notices
from views.timeline import timeline_of
from views.transcript import entries_of
from worker import workflow_runner
from workflows.kernel import advance
from workflows.ticket import ForgeTicket

releases = pytest.mark.parametrize(
    "release", sorted(Path(__file__).with_name("saved").iterdir()), ids=lambda path: path.name
)


@releases
def test_saved_histories_replay(release, runner):
    async def histories():
        for path in sorted(release.glob("*.history.gz")):
            yield WorkflowHistory(
                path.name.partition(".")[0], History.FromString(gzip.decompress(path.read_bytes())).events
            )

    async def replay():
        replayer = Replayer(
            workflows=[ForgeTicket], data_converter=pydantic_data_converter, workflow_runner=workflow_runner()
        )
        async with replayer.workflow_replay_iterator(histories()) as results:
            return [each.replay_failure async for each in results]

    assert runner.run(replay()) == [None] * 9


@releases
def test_a_saved_store_opens_whole_and_its_runs_can_go_on(release, runner, tmp_path):
    with closing(sqlite3.connect(tmp_path / "forge.db")) as database:
        database.executescript(gzip.decompress((release / "store.sql.gz").read_bytes()).decode())
    store = SqlStore(f"sqlite:///{tmp_path}/forge.db")

    async def read(record):
        state, _ = notices(await store.runs.events(record.run_id), {})
        assert state.status == record.status and await timeline_of(store, record.run_id)
        assert [each async for each in entries_of(store.journals, record.run_id)]
        assert all([await store.blobs.get(digest) for digest in state.facts.artifacts.values()])
        if state.status not in FINISHED:
            assert advance(state, Command(id="now", name="cancel"), NOW).state.status == "cancelled"
        return state

    states = [runner.run(read(each)) for each in runner.run(store.runs.starting_with())]
    assert {each.spec.definition.name for each in states} <= set(library.built_in_names())
    assert {each.status for each in states} == {"completed", "cancelled", "waiting", "awaiting_intervention"}
    assert {gate.label for each in states for gate in each.gates.values()} == {
        "triage-pending",
        "plan-pending",
        "ci-pending",
    }
