"""Usage reports, from the real store on SQLite and PostgreSQL."""

import sqlite3
import uuid
from contextlib import closing
from datetime import UTC, datetime, timedelta
from typing import get_args

import pytest
import sqlalchemy as sa

from adapters.store import SqlStore, database, journals
from contracts.conversation import Reply, Usage
from contracts.errors import Superseded
from contracts.events import CommandRefused, Event, Reduction, RunEnded, StepEnded, StepReported
from contracts.facts import Change, DeliveredBranch, Facts, PullProgress, Verification
from contracts.ports.store.usage import Grouping
from contracts.run import UNFINISHED, Continuation, Repository, SourceTicket
from contracts.verification.checks import CheckResult
from tests.support.bench import IMPLEMENT_ONLY
from tests.support.postgres import postgres_server
from tests.support.runs import DIGEST, NOW, define, first_event
from tests.upgrades.snapshot import SAVED
from tests.upgrades.test_upgrades import releases_with, restore_store
from views.status import status_of
from views.usage import usage_report
from workflows.kernel.fold import fold

DAY = timedelta(days=1)
TODAY = NOW + 9 * DAY
PASSED = CheckResult(name="tests", passed=True, exit_code=0, duration_ms=1, output=DIGEST)
CHANGED = Facts(change=Change(snapshot=DIGEST, summary="Fixed."))
VERIFIED = CHANGED.but(verification=Verification(snapshot=DIGEST, results=[PASSED]))
DELIVERED = VERIFIED.but(delivery=DeliveredBranch(branch="forge/test", commit="1" * 40))
MERGED = VERIFIED.but(pull=PullProgress(head="2" * 40, head_since=NOW, merged=True, description=DIGEST))
TICKET = SourceTicket(connection="work", key="acme/shop#1", url="", reporter="reporter")


@pytest.fixture(scope="module")
def postgres():
    with postgres_server() as address:
        yield address


@pytest.fixture
def store(request, tmp_path):
    url = f"sqlite:///{tmp_path}/store.db"
    if getattr(request, "param", None) == "postgresql":
        address = request.getfixturevalue("postgres")
        name = f"test_{uuid.uuid4().hex}"
        engine = sa.create_engine(f"{address}/postgres", isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
        with engine.connect() as connection:
            connection.exec_driver_sql(f"CREATE DATABASE {name}")
        url = f"{address}/{name}"
    store = SqlStore(url)
    yield store
    store.database.engine.dispose()


on_both_databases = pytest.mark.parametrize("store", ["sqlite", "postgresql"], indirect=True)


class History:
    """Writes runs to the store as a worker does, at chosen times."""

    def __init__(self, store, runner, monkeypatch):
        self.store = store
        self.wait = runner.run
        self.monkeypatch = monkeypatch

    def start(self, **spec):
        event = first_event(define(IMPLEMENT_ONLY), **spec)
        self.wait(self.store.runs.append(event.body.spec.run_id, [event], "running"))
        return event.body.spec.run_id

    def call(self, run_id, model, cost, at=NOW):
        self.monkeypatch.setattr(journals, "clock", type("Clock", (), {"now": staticmethod(lambda: at)}))
        usage = Usage(calls=1, input_tokens=100, output_tokens=10, cost_usd=cost, unpriced_calls=int(cost is None))
        attempt = self.wait(self.store.journals.begin(run_id, "implement", "implement"))
        self.wait(self.store.journals.append(attempt, "main", Reply(model=model, usage=usage)))
        return attempt

    def add(self, run_id, status, *bodies, at=NOW):
        length = len(self.wait(self.store.runs.events(run_id)))
        events = [Event(number=number, at=at, body=body) for number, body in enumerate(bodies, length + 1)]
        for _ in range(2):  # as when an activity is retried
            self.wait(self.store.runs.append(run_id, events, status))

    def step(self, run_id, writes, status="completed"):
        reported = StepReported(step="implement", result=Reduction(outcome="done", writes=writes))
        self.add(run_id, "running", reported, StepEnded(step="implement", status=status))

    def end(self, run_id, status="completed", at=NOW):
        self.add(run_id, status, RunEnded(status=status), at=at)

    def report(self, by, **filters):
        return self.wait(usage_report(self.store.usage, by, TODAY, **filters))

    def rows(self, by, *fields, **filters):
        return [(row.group, *(getattr(row, name) for name in fields)) for row in self.report(by, **filters).rows]


@pytest.fixture
def history(store, runner, monkeypatch):
    return History(store, runner, monkeypatch)


@on_both_databases
def test_calls_are_split_and_each_outcome_counts_once(history):
    midnight = NOW + DAY
    shop = history.start(project="shop", requester="labeller", ticket=TICKET)
    history.call(shop, "large", 0.1, at=midnight - timedelta(seconds=1))
    history.call(shop, "small", 0.2, at=midnight)
    history.call(shop, "small", 0.3, at=midnight)
    history.step(shop, MERGED)
    history.end(shop, at=midnight)
    history.add(shop, "completed", CommandRefused(id="late", name="cancel", reason="It has ended."), at=TODAY)
    local = history.start(requester="local")
    history.call(local, "large", 0.7)
    history.end(local, "failed")
    history.end(history.start(project="shop"), "cancelled")
    history.start(requester="local")

    assert history.rows("day", "cost_usd", "completed", "failed", "cancelled", "open", "merged") == [
        ("2026-01-01", 0.8, 0, 1, 1, 0, 0),
        ("2026-01-02", 0.5, 1, 0, 0, 0, 1),
        ("2026-01-10", 0.0, 0, 0, 0, 1, 0),
    ]
    assert history.rows("model", "calls", "runs", "verified") == [
        ("large", 2, 1, 0),
        ("small", 2, 1, 1),
        (None, 0, 2, 0),
    ]
    assert history.rows("project", "runs", "cost_per_merged_usd") == [("/nowhere", 2, None), ("shop", 2, 0.6)]
    assert history.rows("person", "cost_usd") == [("local", 0.7), ("labeller", 0.6), (None, 0.0)]
    [total] = {history.report(by).total for by in get_args(Grouping)}
    assert (total.total_tokens, total.cost_usd, total.runs, total.cost_per_merged_usd) == (440, 1.3, 4, 1.3)

    assert history.rows("project", "cost_usd", "runs", since=midnight) == [("shop", 0.5, 1), ("/nowhere", 0.0, 1)]
    assert history.rows("model", "cost_usd", projects=["shop"]) == [("small", 0.5), ("large", 0.1), (None, 0.0)]
    assert history.rows("day", projects=[]) == history.rows("day", since=TODAY + DAY) == []


@on_both_databases
def test_an_unknown_price_is_never_zero(history):
    costs = {"unpriced": [None, None], "partly": [None, 0.5, None], "free": [0.0], "free-or-unpriced": [0.0, None]}
    for project, each in costs.items():
        run_id = history.start(project=project, repository=Repository(location=project, base="", base_name="trunk"))
        for cost in each:
            history.call(run_id, "model", cost)
        history.step(run_id, MERGED)
    assert set(history.rows("project", "cost_usd", "unpriced_calls", "merged", "cost_per_merged_usd")) == {
        ("unpriced", None, 2, 1, None),
        ("partly", 0.5, 2, 1, None),
        ("free", 0.0, 0, 1, 0.0),
        ("free-or-unpriced", None, 1, 1, None),
    }


def test_inherited_and_fenced_off_calls_cost_nothing(history, store, runner):
    original = history.start(requester="original")
    superseded = history.call(original, "model", 0.25)
    history.call(original, "model", 0.25)
    with pytest.raises(Superseded):
        runner.run(store.journals.append(superseded, "main", Reply(usage=Usage(calls=1, cost_usd=9))))
    entries = [each.id for each in runner.run(store.journals.entries(original))]
    fork = first_event(define(IMPLEMENT_ONLY), requester="fork")
    runner.run(store.runs.append_with_journal([fork], original, entries))
    history.call(fork.body.spec.run_id, "model", 0.125)
    assert history.rows("person", "calls", "cost_usd") == [("original", 2, 0.5), ("fork", 1, 0.125)]


def test_only_a_completed_run_whose_last_tree_passed_is_verified(history):
    later = Facts(change=Change(snapshot="1" * 64, summary="More."))
    endings = {
        "passed": ([(VERIFIED, "completed")], "completed"),
        "changed since": ([(VERIFIED, "completed"), (later, "completed")], "completed"),
        "step cancelled": ([(VERIFIED, "cancelled")], "completed"),
        "run cancelled": ([(VERIFIED, "completed")], "cancelled"),
    }
    for name, (steps, status) in endings.items():
        run_id = history.start(requester=name)
        for writes, step_status in steps:
            history.step(run_id, writes, step_status)
        history.end(run_id, status)
    assert [name for name, verified in history.rows("person", "verified") if verified] == ["passed"]


def test_a_local_branch_is_one_change(history, store, runner):
    continued = DELIVERED.but(delivery=DeliveredBranch(branch="forge/test", commit="3" * 40))
    for name, writes, spec in [
        ("first", DELIVERED, {}),
        ("fork", DELIVERED, {}),
        ("continuation", continued, {"continues": Continuation(branch="forge/test")}),
    ]:
        run_id = history.start(requester=name, **spec)
        history.step(run_id, writes)
        history.end(run_id)
    assert history.report("day").total.merged == 0
    runner.run(store.usage.record_merged(runner.run(store.usage.unmerged(10))))
    assert history.rows("person", "merged") == [("continuation", 0), ("first", 1), ("fork", 0)]
    assert runner.run(store.usage.unmerged(10)) == []


def test_a_run_that_recorded_no_requester_falls_back(history):
    history.start(ticket=TICKET, author="Operator <operator@localhost>")
    history.start(mode="local", author="Local User <user@localhost>")
    history.start(mode="local")
    history.start(author="Operator <operator@localhost>")
    assert history.rows("person", "runs") == [(None, 2), ("Local User", 1), ("reporter", 1)]


def copy_saved_runs(release, store, folder, monkeypatch):
    """Gives the store the saved release's schema and rows."""
    restore_store(release, folder)
    source = sa.create_engine(f"sqlite:///{folder}/forge.db", poolclass=sa.NullPool)
    with monkeypatch.context() as earlier, source.connect() as saved:
        earlier.setattr(database, "REVISION", saved.scalar(sa.text("SELECT version_num FROM alembic_version")))
        older = SqlStore(store.database.engine.url).database
        with older.transaction() as connection:
            for name in ("runs", "events", "station_attempts", "messages"):
                table = sa.Table(name, sa.MetaData(), autoload_with=saved)
                rows = [
                    {key: in_utc(each) for key, each in row.items()} for row in saved.execute(table.select()).mappings()
                ]
                connection.execute(table.insert(), rows)
        older.engine.dispose()


def in_utc(value):
    return value.replace(tzinfo=UTC) if isinstance(value, datetime) else value


@pytest.mark.parametrize(
    ("release", "store"), [("0.1", "sqlite"), ("90a1246", "sqlite"), ("90a1246", "postgresql")], indirect=["store"]
)
def test_a_saved_store_reports_what_its_statuses_say(release, history, store, runner, tmp_path, monkeypatch):
    copy_saved_runs(SAVED / release, store, tmp_path, monkeypatch)
    with store.database.transaction() as connection:
        connection.exec_driver_sql("UPDATE runs SET project = run_id")  # which gives each run a row
    rows = history.report("project").rows
    assert len(rows) == len(runner.run(store.runs.starting_with()))
    for row in rows:
        state = fold(runner.run(store.runs.events(row.group)))
        status = status_of(state, runner.run(store.journals.attempts(row.group)))
        assert row.model_dump(include=set(Usage.model_fields)) == status.usage.model_dump(
            include=set(Usage.model_fields)
        )
        assert getattr(row, "open" if status.status in UNFINISHED else status.status) == row.runs == 1
        assert row.verified == (status.verified and status.status == "completed")
        assert row.merged == sum(bool(each.facts.pull and each.facts.pull.merged) for each in state.repositories)
    [total] = {history.report(by).total for by in get_args(Grouping)}
    assert total.calls and total.verified and total.merged == 1


@releases_with("output.json.gz")
def test_a_damaged_row_does_not_stop_the_migration(release, runner, tmp_path):
    restore_store(release, tmp_path)
    with closing(sqlite3.connect(tmp_path / "forge.db")) as saved, saved:
        (runs,) = saved.execute("SELECT count(*) FROM runs").fetchone()
        saved.execute("INSERT INTO events SELECT run_id, 9999, 'step_ended', '{' FROM runs LIMIT 1")
        saved.execute("""UPDATE messages SET body = '"usage": {' WHERE id = 1""")
    report = runner.run(usage_report(SqlStore(f"sqlite:///{tmp_path}/forge.db").usage, "day", TODAY))
    assert report.total.runs == runs >= 15
