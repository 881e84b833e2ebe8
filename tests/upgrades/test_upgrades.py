"""What a release left in Temporal and in the store goes on under this code. `record.py` saves a release's."""

import hashlib
import json
import sqlite3
from contextlib import closing
from urllib.parse import unquote

import pytest
from temporalio.api.history.v1 import History
from temporalio.client import WorkflowHistory
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.worker import Replayer

from activities.workers import workflow_runner
from adapters.store import SqlStore
from catalog import library
from contracts.commands import parse_command
from contracts.operators import SignIn
from contracts.run import FINISHED
from tests.support.runs import NOW
from tests.upgrades.snapshot import (
    SAVED,
    authority_of,
    console_of,
    load,
    printed_for_run,
    printed_for_store,
    restore_store,
    restored,
)
from views.tickets.notices import fold_notices
from views.timeline import timeline_of
from views.transcript import entries_of
from workflows.kernel.decisions import advance
from workflows.ticket import ForgeTicket

pytestmark = pytest.mark.slow

RUNS_SAVED = {"0.1": 9, "90a1246": 15, "0.2.0": 22}

# Sentences that are worded when they are printed, by command. They may be reworded, but not dropped.
PROSE = {"timeline": {"text"}, "status": {"waits_for", "held"}}
# That run's only check was waived, so it was wrong to call it verified.
CORRECTED = {"90a1246": ["waived: status.verified was True and is now False"]}


def releases_with(name):
    folders = sorted(path.parent for path in SAVED.glob(f"*/{name}"))
    assert folders, f"no saved release has {name}"
    return pytest.mark.parametrize("release", folders, ids=lambda path: path.name)


def differences(saved, now, prose, where):
    """Where `now` lacks a key of `saved` or gives it another value. Further keys are no difference."""
    if isinstance(saved, dict) and isinstance(now, dict):
        for key, value in saved.items():
            if key not in now:
                yield f"{where}.{key} is gone"
            elif not (key in prose and value and now[key]):
                yield from differences(value, now[key], prose, f"{where}.{key}")
    elif isinstance(saved, list) and isinstance(now, list) and len(saved) == len(now):
        for index, (before, after) in enumerate(zip(saved, now, strict=True)):
            yield from differences(before, after, prose, f"{where}[{index}]")
    elif saved != now:
        yield f"{where} was {saved!r:.300} and is now {now!r:.300}"


@releases_with("store.sql.gz")
def test_saved_histories_replay(release, runner):
    async def histories():
        for path in sorted(release.glob("*.history.gz")):
            yield WorkflowHistory(unquote(path.name.removesuffix(".history.gz")), History.FromString(load(path)).events)

    async def replay():
        replayer = Replayer(
            workflows=[ForgeTicket], data_converter=pydantic_data_converter, workflow_runner=workflow_runner()
        )
        async with replayer.workflow_replay_iterator(histories()) as results:
            return [each.replay_failure async for each in results]

    assert runner.run(replay()) == [None] * RUNS_SAVED[release.name]


@releases_with("store.sql.gz")
def test_a_saved_store_opens_whole_and_its_runs_can_go_on(release, runner, tmp_path):
    restore_store(release, tmp_path)
    store = SqlStore(f"sqlite:///{tmp_path}/forge.db")

    async def read(record):
        state = fold_notices(await store.runs.events(record.run_id)).state
        assert state.status == record.status and await timeline_of(store, record.run_id)
        assert [each async for each in entries_of(store.journals, record.run_id)]
        assert all([await store.blobs.get(digest) for digest in state.facts.artifacts.values()])
        if state.status not in FINISHED:
            assert advance(state, parse_command({"id": "now", "name": "cancel"}), NOW).state.status == "cancelled"
        return state

    states = [runner.run(read(each)) for each in runner.run(store.runs.starting_with())]
    assert {each.spec.definition.name for each in states} <= set(library.built_in_names())
    assert {each.status for each in states} == {"completed", "cancelled", "waiting", "awaiting_intervention"}
    assert {gate.label for each in states for gate in each.gates.values()} == {
        "triage-pending",
        "plan-pending",
        "ci-pending",
    }


@releases_with("output.json.gz")
def test_the_json_printed_from_a_saved_store_keeps_its_keys_and_values(release, tmp_path):
    runs = json.loads(load(release / "output.json.gz"))
    assert len(runs) == RUNS_SAVED[release.name]

    changed = []
    with restored(release, tmp_path):
        for name, saved in runs.items():
            for command, printed in printed_for_run(saved["status"]["run_id"]).items():
                changed += differences(saved[command], printed, PROSE.get(command, ()), f"{name}: {command}")
    assert changed == CORRECTED.get(release.name, [])


@releases_with("overview.json.gz")
def test_saved_usage_operators_and_audit_entries_read_the_same(release, tmp_path):
    saved = json.loads(load(release / "overview.json.gz"))
    assert {"add-operator", "continue", "fork", "steer"} <= {entry["action"] for entry in saved["audit"]}
    assert sum(row["merged"] for row in saved["usage --by project"]) == 2  # a branch and a pull request
    with restored(release, tmp_path):
        assert list(differences(saved, printed_for_store(console_of(release)), (), release.name)) == []


@releases_with("overview.json.gz")
def test_saved_test_reports_attempts_recipes_and_sign_ins_can_be_read(release, runner, tmp_path):
    """No command prints these as JSON."""
    runs = {name: each["status"] for name, each in json.loads(load(release / "output.json.gz")).items()}
    with restored(release, tmp_path):
        console = console_of(release)
        assert "test_old" in console.get(f"/runs/{runs['with-flags']['run_id']}").text
        assert "proven" in console.get(f"/runs/{runs['attempts']['run_id']}/attempts").text.lower()

    with closing(sqlite3.connect(tmp_path / "forge.db")) as database:
        locations = [location for (location,) in database.execute("SELECT location FROM recipes")]
        sign_ins = [SignIn.model_validate_json(body) for (body,) in database.execute("SELECT body FROM sign_ins")]
    recipes = SqlStore(f"sqlite:///{tmp_path}/forge.db").recipes
    assert locations and all(runner.run(recipes.latest(each)) for each in locations)
    assert "ada" in {each.name for each in sign_ins}


@releases_with("authority.json")
@pytest.mark.parametrize("settings", ["settings.toml", "full_settings/settings.toml"])
def test_saved_settings_give_the_same_authority(release, settings, tmp_path):
    """With another digest, every unfinished run would stop until someone resumed it with --accept-changes."""
    pinned = json.loads((release / "authority.json").read_text())[settings]
    authority = authority_of(release / settings, tmp_path)
    assert json.loads(authority) == pinned["authority"]
    assert hashlib.sha256(authority).hexdigest() == pinned["digest"]
