"""Processes that share a store: who is alive, what a dead one held, and which release each is."""

import shutil
import signal
import subprocess
import sys
import time
from datetime import datetime, timedelta
from types import SimpleNamespace
from unittest.mock import Mock, patch

import psycopg
import pytest

from adapters.store import database, schema
from adapters.store.fleet import releases
from adapters.store.fleet.presence import SqlPresence
from common import clock
from common.worker_id import worker_id
from contracts.effects import Comment, Effect
from contracts.errors import MigrationBlocked, StoreUnavailable, Superseded
from contracts.tickets.observations import InboxItem
from contracts.tickets.providers import Hint, Place
from tests.support.bench import IMPLEMENT_ONLY
from tests.support.common import ROOT, wait_until
from tests.support.postgres import can_migrate
from tests.support.runs import DIGEST, NOW, define, first_event

ANOTHER_WORKER = """
import asyncio, signal, sys
from adapters.store.database import Database
from adapters.store.fleet.presence import SqlPresence

presence = SqlPresence(Database(sys.argv[1]), "forge", 2)
asyncio.run(presence.attend())
signal.pause()
"""


def test_a_worker_is_present_on_its_queue_until_its_process_dies_or_it_leaves(store, url, runner):
    ours = SqlPresence(store.database, "forge", 1)
    elsewhere = SqlPresence(store.database, "another", 3)
    assert (runner.run(elsewhere.attend()), runner.run(ours.attend())) == ({3}, {1})

    other = subprocess.Popen([sys.executable, "-c", ANOTHER_WORKER, url], cwd=ROOT)
    try:
        wait_until(lambda: runner.run(ours.attend()) == {1, 2})
        other.send_signal(signal.SIGSTOP)
        assert runner.run(ours.attend()) == {1, 2}
    finally:
        other.kill()
        other.wait()
    wait_until(lambda: runner.run(ours.attend()) == {1})

    runner.run(elsewhere.leave())
    newcomer = SqlPresence(store.database, "another", 4)
    wait_until(lambda: runner.run(newcomer.attend()) == {4})
    runner.run(newcomer.leave())
    runner.run(ours.leave())


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
def test_a_live_worker_stays_present_through_an_error_and_a_deleted_folder(store, runner, tmp_path, monkeypatch):
    ours, theirs = (SqlPresence(store.database, "forge", worker) for worker in (1, 2))
    runner.run(ours.attend())
    with monkeypatch.context() as patched, pytest.raises(StoreUnavailable):
        patched.setattr("adapters.store.fleet.presence._is_held", Mock(side_effect=OSError("Too many open files")))
        runner.run(ours.attend())
    assert runner.run(theirs.attend()) == {1, 2}
    shutil.rmtree(tmp_path / "forge-workers")
    runner.run(ours.attend())
    assert runner.run(theirs.attend()) == {1, 2}
    runner.run(ours.leave())
    runner.run(theirs.leave())


@pytest.mark.parametrize("url", ["postgresql"], indirect=True)
def test_a_worker_whose_session_was_ended_is_present_again_after_one_error(store, runner):
    presence = SqlPresence(store.database, "forge", 1)
    runner.run(presence.attend())
    with store.database.engine.begin() as connection:
        connection.exec_driver_sql("SELECT pg_terminate_backend(pid, 30000) FROM pg_locks WHERE objsubid = 2")
    with pytest.raises(StoreUnavailable):
        runner.run(presence.attend())
    assert runner.run(presence.attend()) == {1}
    runner.run(presence.leave())


@pytest.mark.parametrize("url", ["postgresql"], indirect=True)
def test_a_worker_whose_clock_is_a_minute_ahead_takes_nobodys_claim(store, runner, monkeypatch):
    hint = Hint(kind="ticket", scope="acme/shop", key="acme/shop#1")
    runner.run(store.inbox.receive([InboxItem(connection="work", source="webhook", hint=hint)]))
    assert runner.run(store.inbox.claim(55, 1))
    with monkeypatch.context() as ahead:
        ahead.setattr(clock, "time", SimpleNamespace(time=lambda: time.time() + 60, monotonic=time.monotonic))
        ahead.setattr(clock, "datetime", SimpleNamespace(now=lambda zone: datetime.now(zone) + timedelta(minutes=1)))
        ahead.setattr(clock, "TOLERANCE_SECONDS", 20)  # a loaded machine reads the store's clock slowly
        ahead.setattr(clock, "now", (own := clock.Clock()).now)
        ahead.setattr(clock, "follow", own.follow)
        assert runner.run(store.inbox.claim(55, 1)) == []


def test_only_a_dead_workers_lease_is_ended_and_its_send_stays_in_doubt(store, runner):
    comment = Comment(operation="comment", subject="notice", place=Place(connection="work", key="a/b#1"), text=DIGEST)
    runner.run(store.effects.intend(Effect(key="it", run_id=None, step=None, intent=comment)))
    lease, _ = runner.run(store.effects.lease("it", 600))
    runner.run(store.effects.sending("it", lease))
    runner.run(store.held_work.end_leases([worker_id() ^ 1]))
    assert runner.run(store.effects.lease("it", 600)) is None

    (before,) = runner.run(store.effects.find("it"))
    runner.run(store.held_work.end_leases([worker_id()]))
    with pytest.raises(Superseded):
        runner.run(store.effects.sending("it", lease))
    _, after = runner.run(store.effects.lease("it", 600))
    assert after.status == "sending" and after.in_doubt_since > before.in_doubt_since


def test_a_dead_workers_unread_deliveries_are_due_again(store, runner):
    hints = [Hint(kind="ticket", scope="acme/shop", key=f"acme/shop#{number}") for number in (1, 2)]
    runner.run(store.inbox.receive([InboxItem(connection="work", source="webhook", hint=hint) for hint in hints]))
    read, unread = runner.run(store.inbox.claim(600, 2))
    runner.run(store.inbox.finish([read.id], "read"))
    runner.run(store.held_work.end_claims([worker_id() ^ 1]))
    assert runner.run(store.inbox.claim(600, 2)) == []
    runner.run(store.held_work.end_claims([worker_id()]))
    assert runner.run(store.inbox.claim(600, 2)) == [unread]


def test_abandoned_work_is_looked_for_in_every_running_run_and_in_those_that_stopped_last(store, runner):
    ids = []
    for minutes, status in enumerate(["running", "running", "waiting", "completed"]):
        event = first_event(define(IMPLEMENT_ONLY)).but(at=NOW + timedelta(minutes=minutes))
        runner.run(store.runs.append(event.body.spec.run_id, [event], status))
        ids.append(event.body.spec.workflow_id)
    assert sorted(runner.run(store.held_work.workflows(latest=1))) == sorted([*ids[:2], ids[3]])


def make_released_schema(url):
    with patch.object(database, "REVISION", "0003"):
        earlier = database.Database(url)
        earlier.ensure_migrated()
    return earlier.engine


def schema_of(engine):
    with engine.connect() as connection:
        return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar_one()


@pytest.mark.parametrize("url", ["postgresql"], indirect=True)
def test_the_store_is_not_migrated_under_an_older_release_but_other_applications_do_not_count(store, url):
    older = make_released_schema(url)
    with pytest.raises(MigrationBlocked, match="an older Forge still uses it"):
        store.database.ensure_migrated()
    assert schema_of(older) == "0003"
    with psycopg.connect(url, application_name="psql"):
        older.dispose()
        wait_until(lambda: can_migrate(store))
    assert schema_of(store.database.engine) == schema.REVISION


@pytest.mark.parametrize("url", ["postgresql"], indirect=True)
def test_a_migration_does_not_hang_on_a_clients_open_transaction(store, url, monkeypatch):
    monkeypatch.setattr(releases, "LOCK_TIMEOUT_MS", 50)
    make_released_schema(url).dispose()

    def blames_the_transaction():
        with pytest.raises(MigrationBlocked) as blocked:
            store.database.ensure_migrated()
        return "transaction holds one of its tables" in str(blocked.value)

    with psycopg.connect(url, application_name="psql") as client:
        client.execute("SELECT * FROM effects")
        wait_until(blames_the_transaction)
        assert schema_of(store.database.engine) == "0003"
    store.database.ensure_migrated()


@pytest.mark.parametrize("url", ["postgresql"], indirect=True)
def test_a_new_worker_stands_by_until_the_older_release_has_gone(forge, url):
    make_released_schema(url).dispose()
    forge.env["DATABASE"] = url
    forge.configure(memory={"database_url_env": "DATABASE"}, temporal={"task_queue": "rolling"})
    with psycopg.connect(url):  # as 90a1246 connects
        assert "MODEL_KEY is not set" in forge("worker", expect=2, MODEL_KEY="").stderr
        worker = forge.start("worker")
        assert worker.stdout.readline().startswith("This worker stands by.")
        assert "an older Forge still uses it" in forge("list", expect=2).stderr
    wait_until(lambda: "Working on the task queue" in worker.stdout.tail())
    assert forge.json("list") == []
