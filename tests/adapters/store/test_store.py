import asyncio
import contextvars
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from adapters.store import SqlStore, database, schema
from contracts.conversation import Note, Reply, Usage
from contracts.effects import CommitPlan, Effect, MoveTicket, Push
from contracts.errors import BadInput, InfrastructureError, InvariantViolation, StoreUnavailable, Superseded
from contracts.events import Event, StepStarted
from contracts.run import SourceTicket
from contracts.settings import Settings
from contracts.tickets.observations import ApplyEffect, InboxItem, LedgerEntry, Observation
from contracts.tickets.providers import Hint, Place
from runs.queue import RunQueue
from tests.support.bench import IMPLEMENT_ONLY
from tests.support.common import wait_until
from tests.support.postgres import can_migrate
from tests.support.runs import DIGEST, NOW, define, first_event


def started(number, step="implement"):
    return Event(number=number, at=NOW, body=StepStarted(step=step))


async def together(calls):
    return await asyncio.gather(*calls)


def test_migrations_give_the_declared_schema(store):
    with store.database.transaction() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


def test_a_transcript_is_removed_only_after_its_run_has_ended(store, runner, run_id):
    attempt = runner.run(store.journals.begin(run_id, "implement", "implement"))
    runner.run(store.journals.append(attempt, "talk", Reply(text="Private words.")))
    runner.run(store.journals.append(attempt, "talk", Note(text="Private words.", snapshot=DIGEST)))
    later = datetime.now(UTC) + timedelta(days=1)
    assert runner.run(store.retention.remove_transcripts(later)) == 0
    assert [each.location for each in runner.run(store.upkeep.kept_repositories(later))] == ["/nowhere"]

    runner.run(store.runs.append(run_id, [started(2)], "cancelled"))
    assert runner.run(store.retention.remove_transcripts(later)) == 1
    assert runner.run(store.journals.conversation(run_id, "talk")) == [Note(text="", snapshot=DIGEST)]
    assert runner.run(store.journals.removed_at(run_id))


def test_a_store_of_the_first_schema_keeps_its_runs_and_effects(store, url, runner, monkeypatch):
    spec = first_event(define(IMPLEMENT_ONLY)).body.spec
    plan = CommitPlan(repository=spec.repository, snapshot=DIGEST, message=DIGEST, author=spec.author, time=NOW)
    push = Push(operation="create_branch", branch="forge/old", commit="1" * 40, plan=plan)
    effect = Effect(key="old", run_id=spec.run_id, step="deliver", intent=push)
    run = {"title": "Old", "definition": "change", "repository": "/shop", "status": "completed", "created_at": NOW}
    sent = {"key": "old", "status": "applied", "sends": 1, "updated_at": NOW, "body": effect.model_dump_json()}
    with monkeypatch.context() as earlier:
        earlier.setattr(database, "REVISION", "0001")
        older = database.Database(url)
        with older.transaction() as connection:
            for name, row in {"runs": run, "effects": sent}.items():
                table = sa.Table(name, sa.MetaData(), autoload_with=connection)
                connection.execute(table.insert(), {"run_id": spec.run_id, **row})
    older.engine.dispose()
    wait_until(lambda: can_migrate(store))

    assert [(each.run_id, each.title) for each in runner.run(store.runs.starting_with())] == [(spec.run_id, "Old")]
    for found in (
        store.effects.of_run(spec.run_id),
        store.effects.of_subject("forge/old"),
        store.effects.find(effect.marker),
    ):
        assert [(each.effect, each.status, each.sends) for each in runner.run(found)] == [(effect, "applied", 1)]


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
    reply = Reply(response_id="r1", usage=Usage(calls=1, input_tokens=7, cost_usd=0.5))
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


def test_one_of_many_who_race_takes_the_lease_the_ledgers_row_the_delivery_and_the_turn(store, runner):
    place = Place(connection="work", key="acme/shop#1")
    effect = Effect(
        key="k",
        run_id=None,
        step=None,
        intent=MoveTicket(operation="ticket_state", subject="s", place=place, stage="done"),
    )
    runner.run(together(store.effects.intend(effect) for _ in range(4)))
    assert sum(map(bool, runner.run(together(store.effects.lease("k", 60) for _ in range(4))))) == 1
    assert [each.effect for each in runner.run(store.effects.find(effect.marker[:6]))] == [effect]

    seen = Observation(identity="it", digest="1", revision=NOW, place=place, summary="")
    entry = LedgerEntry(
        observation=seen,
        verdict="accepted",
        source="poll",
        project="shop",
        run_id=None,
        at=NOW,
        messages=[ApplyEffect(effect=effect)],
    )
    assert sum(runner.run(together(store.ledger.record("it", entry, "lane", believed=True) for _ in range(4)))) == 1
    assert (len(runner.run(store.ledger.pending())), runner.run(store.ledger.last_seen(["it"]))["it"].revision) == (
        1,
        NOW,
    )

    runner.run(
        store.inbox.receive(
            [InboxItem(connection="work", source="poll", hint=Hint(kind="ticket", scope="a", key="a#1"))], ("shop", NOW)
        )
    )
    assert sum(map(len, runner.run(together(store.inbox.claim(60, 10) for _ in range(4))))) == 1
    assert runner.run(store.inbox.cursor("shop")) == NOW

    runs = [first_event(define(IMPLEMENT_ONLY)) for _ in range(5)]
    runner.run(together(store.runs.append(each.body.spec.run_id, [each], "running") for each in runs))
    queue = RunQueue(Settings(limits={"max_active_runs": 2}), {})
    assert sum(runner.run(together(store.brakes.take_turn(each.body.spec.run_id, queue) for each in runs))) == 2
    assert runner.run(store.metrics.figures()).runs == {("", "running"): 5}


def arrive(store, runner, *projects):
    """Runs of these projects, whose steps fell due in this order."""
    run_ids = []
    for index, project in enumerate(projects):
        ticket = SourceTicket(connection="work", key=f"acme/shop#{index}", url="", reporter="")
        first = first_event(define(IMPLEMENT_ONLY), project=project, ticket=ticket)
        due = started(2).but(at=NOW + timedelta(seconds=index))
        runner.run(store.runs.append(first.body.spec.run_id, [first, due], "running"))
        run_ids.append(first.body.spec.run_id)
    return run_ids


def test_turns_go_in_order_of_arrival_whoever_asks_first_and_a_full_project_holds_up_no_other(store, runner):
    project = {"tracker": "work", "repositories": ["acme/shop"]}
    projects = {"shop": project | {"limits": {"max_active_runs": 1}}, "till": project}
    queue = RunQueue(Settings(limits={"max_active_runs": 2}, projects=projects), {})
    runs = arrive(store, runner, "shop", "shop", "till", "till", "shop", "till")
    later = NOW + timedelta(hours=1)
    runner.run(store.brakes.update_queue(runner.run(store.brakes.unqueued(later)), later, queue))
    order = []
    while runs_left := [each for each in reversed(runs) if not any(each in batch for batch in order)]:
        asked = runner.run(together(store.brakes.take_turn(each, queue) for each in runs_left * 2))
        order.append({run for run, has_turn in zip(runs_left * 2, asked, strict=True) if has_turn})
        assert order[-1]
        for each in order[-1]:
            runner.run(store.runs.append(each, [started(3)], "waiting"))
    assert order == [{runs[0], runs[2]}, {runs[1], runs[3]}, {runs[4], runs[5]}]
    assert runner.run(store.brakes.wrongly_shown()) == []


def test_a_run_that_a_daily_limit_interrupts_goes_on_before_those_that_came_later(store, runner):
    settings = Settings(limits={"max_active_runs": 1, "max_daily_cost_usd": 1})
    first, second = arrive(store, runner, "shop", "shop")
    assert runner.run(store.brakes.take_turn(first, RunQueue(settings, {})))
    runner.run(store.runs.append(first, [started(3).but(at=NOW + timedelta(minutes=1))], "running"))
    for spent, turns in ((1, [False, False]), (0, [False, True])):
        queue = RunQueue(settings, {"shop": spent})
        assert [runner.run(store.brakes.take_turn(each, queue)) for each in (second, first)] == turns


def test_a_braked_project_leaves_the_queue_to_the_others(store, runner):
    queue = RunQueue(Settings(limits={"max_active_runs": 1}), {})
    working, braked, other = arrive(store, runner, "till", "shop", "till")
    assert [runner.run(store.brakes.take_turn(each, queue)) for each in (working, braked, other)] == [1, 0, 0]
    runner.run(store.brakes.explain(other, None))  # a light step beside the one that waits
    assert "number 2" in runner.run(store.brakes.hold(other)).reason
    runner.run(store.brakes.set("shop", "lead"))
    runner.run(store.runs.append(working, [started(3)], "completed"))
    assert runner.run(store.brakes.take_turn(other, queue))
    assert (runner.run(store.brakes.hold(braked)).kind, runner.run(store.brakes.wrongly_shown())) == ("brake", [braked])


def test_cost_is_summed_for_each_project_and_for_each_ticket(store, runner):
    runs = arrive(store, runner, "shop", "shop", "till")
    runner.run(store.runs.append(runs[0], [started(3)], "cancelled"))
    runs += arrive(store, runner, "shop") + arrive(store, runner, "till")  # both have the first's ticket
    for index, each in enumerate(runs):
        fence = runner.run(store.journals.begin(each, "implement", "implement"))
        runner.run(store.journals.append(fence, "talk", Reply(text="", usage=Usage(calls=1, cost_usd=2**index))))
    now = datetime.now(UTC)
    assert runner.run(store.brakes.cost_since(now - timedelta(hours=1))) == {"shop": 11, "till": 20}
    assert runner.run(store.brakes.cost_since(now + timedelta(hours=1))) == {}
    assert [runner.run(store.brakes.cost_of_ticket(each)) for each in runs] == [9, 2, 4, 9, 16]


def test_a_ticket_has_one_active_run(store, runner):
    ticket = SourceTicket(connection="work", key="acme/shop#1", url="", reporter="")
    first, second = (first_event(define(IMPLEMENT_ONLY), project="shop", ticket=ticket) for _ in range(2))
    runner.run(store.runs.append(first.body.spec.run_id, [first], "running"))
    with pytest.raises(BadInput, match="already has a run"):
        runner.run(store.runs.append(second.body.spec.run_id, [second], "running"))
    runner.run(store.runs.append(first.body.spec.run_id, [started(2)], "cancelled"))
    runner.run(store.runs.append(second.body.spec.run_id, [second], "running"))
    assert len(runner.run(store.runs.of_ticket("acme/shop#1"))) == 2


def test_old_blobs_go_unless_a_live_run_can_reach_them(store, runner):
    def put(text):
        return runner.run(store.blobs.put(text.encode()))

    shared, own, _ = map(put, ("in both", "only in the old run", "in none"))
    goals = {"waiting": put(f'{{"files":{{"a":"{shared}"}}}}'), "completed": put(f'{{"a":"{shared}","b":"{own}"}}')}
    for status, goal in goals.items():
        first = first_event(define(IMPLEMENT_ONLY), goal=goal)
        runner.run(store.runs.append(first.body.spec.run_id, [first], status))
    cutoff = datetime.now(UTC)
    young = put("in none")
    assert runner.run(store.upkeep.remove_blobs(cutoff)) == 2
    assert all(runner.run(store.blobs.get(each)) for each in (shared, young, goals["waiting"]))


def test_a_value_that_postgresql_refuses_is_no_outage(postgres, runner):
    store = SqlStore(f"{postgres}/postgres")
    with pytest.raises(InfrastructureError, match="refused a value"):
        runner.run(store.runs.record("\0"))
    store.database.engine.dispose()


def test_the_store_commits_while_slow_tools_fill_the_default_thread_pool(store):
    async def commit_beside_a_slow_tool():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        release = threading.Event()
        slow_tool = asyncio.get_running_loop().run_in_executor(None, release.wait)
        try:
            async with asyncio.timeout(30):
                return await store.blobs.get(await store.blobs.put(b"committed"))
        finally:
            release.set()
            await slow_tool

    assert asyncio.run(commit_beside_a_slow_tool()) == b"committed"


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
@pytest.mark.parametrize(("after", "since", "takes_a_thread"), [(1, None, False), (0, None, True), (1, NOW, True)])
def test_only_a_small_read_takes_no_thread_and_none_waits_for_a_writer(
    store, runner, run_id, after, since, takes_a_thread
):
    runner.run(store.runs.append(run_id, [started(2)], "running"))
    readers = set()
    with store.database.transaction() as writer:
        writer.exec_driver_sql("BEGIN EXCLUSIVE")
        sa.event.listen(store.database.engine, "begin", lambda _: readers.add(threading.current_thread()))
        events, _ = runner.run(store.runs.events_and_attempts(run_id, after, since))

    assert events[-1].number == 2
    assert [reader is not threading.current_thread() for reader in readers] == [takes_a_thread]


def test_the_stores_threads_see_the_callers_context_variables(tmp_path):
    variable = contextvars.ContextVar("variable")

    async def read_in_a_thread():
        variable.set("the caller's")
        return await database.Database(f"sqlite:///{tmp_path}/forge.db").in_thread(variable.get)

    assert asyncio.run(read_in_a_thread()) == "the caller's"
