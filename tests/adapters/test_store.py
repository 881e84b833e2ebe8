"""One suite for SQLite and PostgreSQL."""

import asyncio
import uuid

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from adapters.store import SqlStore, schema
from contracts.conversation import Message, Usage
from contracts.errors import BadInput, InvariantViolation, StoreUnavailable, Superseded
from contracts.events import Event, StepStarted
from tests.support.bench import IMPLEMENT_ONLY
from tests.support.postgres import postgres_server
from tests.support.runs import NOW, define, first_event


@pytest.fixture(scope="module")
def postgres():
    with postgres_server() as address:
        yield address


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/forge.db"
    address, name = request.getfixturevalue("postgres"), f"test_{uuid.uuid4().hex}"
    engine = sa.create_engine(f"{address}/postgres", isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
    return f"{address}/{name}"


@pytest.fixture
def store(url):
    store = SqlStore(url)
    yield store
    store.database.engine.dispose()


@pytest.fixture
def run_id(store, runner):
    event = first_event(define(IMPLEMENT_ONLY))
    runner.run(store.runs.append(event.body.spec.run_id, [event], "running"))
    return event.body.spec.run_id


def started(number, step="implement"):
    return Event(number=number, at=NOW, body=StepStarted(step=step))


async def together(calls):
    return await asyncio.gather(*calls)


def test_migrations_give_the_declared_schema(store):
    with store.database.transaction() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


def test_several_first_users_migrate_once(url, runner):
    stores = [SqlStore(url) for _ in range(4)]
    assert runner.run(together(store.runs.starting_with() for store in stores)) == [[]] * 4


def test_a_newer_schema_is_refused(store, url, runner):
    with store.database.transaction() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(StoreUnavailable, match="Upgrade Forge"):
        runner.run(SqlStore(url).runs.starting_with())


def test_appending_is_idempotent_and_never_rewrites(store, run_id, runner):
    runner.run(together(store.runs.append(run_id, [started(2)], "running") for _ in range(4)))
    assert [event.number for event in runner.run(store.runs.events(run_id))] == [1, 2]
    with pytest.raises(InvariantViolation, match="one history"):
        runner.run(store.runs.append(run_id, [started(2, "other")], "running"))
    with pytest.raises(InvariantViolation, match="no gaps"):
        runner.run(store.runs.append(run_id, [started(4)], "running"))


@pytest.mark.parametrize("statement", ["UPDATE events SET kind = 'x'", "DELETE FROM events"])
def test_the_database_itself_keeps_events_append_only(store, run_id, statement):
    with pytest.raises(StoreUnavailable, match="append-only"), store.database.transaction() as connection:
        connection.exec_driver_sql(statement)


def test_a_prefix_is_text_not_a_pattern(store, run_id, runner):
    assert [run.created_at for run in runner.run(store.runs.starting_with(run_id[:6]))] == [NOW]
    assert runner.run(store.runs.starting_with("%")) == []


def test_a_superseded_attempt_can_record_nothing(store, run_id, runner):
    journals = store.journals
    *frozen, current = sorted(runner.run(together(journals.begin(run_id, "implement", "implement") for _ in range(4))))
    reply = Message(role="assistant", response_id="r1", usage=Usage(calls=1, input_tokens=7, cost_usd=0.5))
    for attempt in frozen:
        with pytest.raises(Superseded):
            runner.run(journals.append(attempt, "talk", reply))
    runner.run(together(journals.append(current, "talk", reply) for _ in range(2)))
    assert runner.run(journals.conversation(run_id, "talk")) == [reply, reply]
    assert runner.run(journals.attempts(run_id))[-1].usage == Usage(calls=2, input_tokens=14, cost_usd=1.0)


def test_blobs_hold_any_bytes_once(store, runner):
    first, second = runner.run(together(store.blobs.put(b"\0\xff") for _ in range(2)))
    assert (first, runner.run(store.blobs.get(first))) == (second, b"\0\xff")


def test_a_revision_never_changes_and_activation_can_go_backwards(store, runner):
    revisions, first = store.revisions, define(IMPLEMENT_ONLY)
    assert [runner.run(revisions.publish(first, "me", "why")) for _ in range(2)] == [True, False]
    runner.run(revisions.publish(first.but(revision=3), "me", "more"))
    for refused in (first.but(description="changed"), first.but(revision=2)):
        with pytest.raises(BadInput, match="Set revision = 4"):
            runner.run(revisions.publish(refused, "me", "why"))
    active = [runner.run(revisions.get("test")).revision]
    for revision in (3, 1):
        runner.run(revisions.activate("test", revision, "me", None))
        active.append(runner.run(revisions.get("test")).revision)
    assert (active, len(runner.run(revisions.history("test")))) == ([1, 3, 1], 5)
    with pytest.raises(StoreUnavailable, match="append-only"), store.database.transaction() as connection:
        connection.exec_driver_sql("UPDATE definitions SET body = ''")
