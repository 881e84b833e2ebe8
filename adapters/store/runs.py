"""Runs and their append-only events."""

from collections.abc import Collection, Sequence
from datetime import datetime

import sqlalchemy as sa

from adapters.store import schema
from adapters.store.database import StorePart, transaction
from adapters.store.journals import copy_entries, read_attempts
from adapters.store.reporting.audit import record_decisions
from adapters.store.reporting.outcomes import read_outcome, reports_merge, requester_of
from adapters.store.reporting.periods import period_of
from adapters.store.reporting.search import has_every_word, searched_text
from contracts.errors import BadInput, InvariantViolation
from contracts.events import Event, RunEnded, RunStarted
from contracts.ports.store import Attempt, RunRecord
from contracts.run import RunSpec, RunStatus
from contracts.values import require

_NEITHER_WORKING_NOR_HELD = dict.fromkeys(("has_turn", "queued_at", "hold_kind", "held"))
_EVENTS = (  # built once, since an agent asks before each call
    sa.select(schema.events.c.body)
    .where(schema.events.c.run_id == sa.bindparam("run"), schema.events.c.number > sa.bindparam("after"))
    .order_by(schema.events.c.number)
)


class SqlRuns(StorePart):
    @transaction
    def append(self, connection: sa.Connection, run_id: str, events: Sequence[Event], status: RunStatus) -> None:
        self._append(connection, run_id, events, status)

    @transaction
    def append_with_journal(
        self, connection: sa.Connection, events: Sequence[Event], source: str, entries: Sequence[int]
    ) -> None:
        first = events[0].body
        if not isinstance(first, RunStarted):
            raise InvariantViolation("a run's first event is run_started")
        self._append(connection, first.spec.run_id, events, "running")
        copy_entries(connection, source, first.spec.run_id, set(entries))

    def _append(self, connection: sa.Connection, run_id: str, events: Sequence[Event], status: RunStatus) -> None:
        if isinstance(events[0].body, RunStarted):
            self._create(connection, run_id, events[0].body.spec, events[0].at, status)
        # Writing first takes the lock under which the rest is read.
        this_run = schema.runs.update().where(schema.runs.c.run_id == run_id)
        connection.execute(this_run.values(status=schema.runs.c.status))
        stored = {event.number: event for event in _events(connection, run_id, after=events[0].number - 2)}
        require(events[0].number == 1 or events[0].number - 1 in stored, "event numbers have no gaps")
        for event in events:
            require(stored.get(event.number, event) == event, "a run has one history, which is never rewritten")
        if new := [event for event in events if event.number not in stored]:
            rows = [
                {"run_id": run_id, "number": each.number, "kind": each.body.kind, "body": _encode(each)} for each in new
            ]
            connection.execute(schema.events.insert(), rows)
            connection.execute(
                this_run.values(
                    status=status,
                    changed_at=new[-1].at,
                    **({} if status == "running" else _NEITHER_WORKING_NOR_HELD),
                )
            )
            self._record_outcome(connection, run_id, new)
            record_decisions(connection, run_id, new)

    def _create(self, connection: sa.Connection, run_id: str, spec: RunSpec, at: datetime, status: RunStatus) -> None:
        row = {
            "run_id": run_id,
            "workflow_id": spec.workflow_id,
            "title": spec.title,
            "definition": spec.definition.name,
            "repository": spec.repository.location,
            "project": spec.project,
            "ticket": spec.ticket.key if spec.ticket else None,
            "requester": requester_of(spec),
            "status": status,
            "created_at": at,
        }
        connection.execute(self.insert_if_absent(schema.runs).values(row))
        if not _records(connection, schema.runs.c.run_id == run_id):
            raise BadInput("That ticket already has a run that has not ended. Cancel it first.")
        text = searched_text(connection, spec)
        connection.execute(self.insert_if_absent(schema.run_texts).values(run_id=run_id, text=text))

    def _record_outcome(self, connection: sa.Connection, run_id: str, new: Sequence[Event]) -> None:
        ending = next((each for each in new if isinstance(each.body, RunEnded)), None)
        if ending is None and not any(map(reports_merge, new)):
            return
        outcome = read_outcome(connection, run_id)
        if outcome.changes:  # a commit that a fork inherited is there already
            connection.execute(self.insert_if_absent(schema.changes), outcome.changes)
        if ending:
            this_run = schema.runs.update().where(schema.runs.c.run_id == run_id)
            connection.execute(this_run.values(ended_period=period_of(ending.at), verified=outcome.verified))

    @transaction
    def events(self, connection: sa.Connection, run_id: str, after: int = 0, limit: int | None = None) -> list[Event]:
        return _events(connection, run_id, after, limit)

    async def events_and_attempts(
        self, run_id: str, after: int, since: datetime | None
    ) -> tuple[list[Event], list[Attempt]]:
        def query(connection: sa.Connection) -> tuple[list[Event], list[Attempt]]:
            return _events(connection, run_id, after), read_attempts(connection, run_id, since)

        # The first reading has the whole history. After a retry, part of an attempt is counted from its journal.
        return await self.database.read(query, is_small=after > 0 and since is None)

    @transaction
    def starting_with(self, connection: sa.Connection, prefix: str = "") -> list[RunRecord]:
        return _records(connection, schema.runs.c.run_id.startswith(prefix, autoescape=True))

    @transaction
    def of_workflow(self, connection: sa.Connection, workflow_id: str) -> list[RunRecord]:
        return _records(connection, schema.runs.c.workflow_id == workflow_id)

    @transaction
    def of_ticket(self, connection: sa.Connection, ticket: str, project: str | None = None) -> list[RunRecord]:
        found = _records(connection, schema.runs.c.ticket == ticket)
        return [each for each in found if project in (None, each.project)]

    @transaction
    def matching(
        self,
        connection: sa.Connection,
        statuses: Collection[RunStatus],
        project: str | None = None,
        *,
        words: str = "",
        within: Collection[str] | None = None,
        repositories: Collection[str] = (),
        since: datetime | None = None,
        offset: int = 0,
        limit: int | None = None,
    ) -> list[RunRecord]:
        columns = schema.runs.c
        conditions = [in_projects(within)]
        if statuses:
            conditions.append(columns.status.in_(statuses))
        if project:
            conditions.append(columns.project == project)
        if repositories:
            conditions.append(columns.repository.in_(repositories))
        if since:
            conditions.append(columns.created_at >= since)
        if words:
            conditions.append(has_every_word(words))
        return _records(connection, sa.and_(*conditions), offset, limit)

    @transaction
    def record(self, connection: sa.Connection, run_id: str) -> RunRecord | None:
        return next(iter(_records(connection, schema.runs.c.run_id == run_id)), None)


def in_projects(projects: Collection[str] | None) -> sa.ColumnElement[bool]:
    """None lets every run through, also those of no project."""
    return sa.true() if projects is None else schema.runs.c.project.in_(projects)


def _records(
    connection: sa.Connection, condition: sa.ColumnElement[bool], offset: int = 0, limit: int | None = None
) -> list[RunRecord]:
    query = schema.runs.select().where(condition).order_by(schema.runs.c.created_at.desc())
    rows = connection.execute(query.offset(offset).limit(limit))
    return [RunRecord.model_validate({name: row[name] for name in RunRecord.model_fields}) for row in rows.mappings()]


def _encode(event: Event) -> str:
    return event.model_dump_json(by_alias=True)


def _events(connection: sa.Connection, run_id: str, after: int, limit: int | None = None) -> list[Event]:
    bodies = connection.scalars(_EVENTS if limit is None else _EVENTS.limit(limit), {"run": run_id, "after": after})
    return [Event.model_validate_json(body) for body in bodies]
