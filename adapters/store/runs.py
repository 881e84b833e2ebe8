"""Runs and their append-only events."""

from collections.abc import Sequence

import sqlalchemy as sa

from adapters.store import schema
from adapters.store.database import Tables, transaction
from contracts.events import Event, RunStarted
from contracts.run import RunStatus
from contracts.store import RunRecord
from contracts.values import require


class SqlRuns(Tables):
    @transaction
    def append(self, connection: sa.Connection, run_id: str, events: Sequence[Event], status: RunStatus) -> None:
        if isinstance(events[0].body, RunStarted):
            spec = events[0].body.spec
            row = {"title": spec.title, "definition": spec.definition.name, "repository": spec.repository.location}
            row |= {"run_id": run_id, "workflow_id": spec.workflow_id, "status": status}
            connection.execute(self.insert_if_absent(schema.runs).values(**row, created_at=events[0].at))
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
            connection.execute(this_run.values(status=status))

    @transaction
    def events(self, connection: sa.Connection, run_id: str, after: int = 0) -> list[Event]:
        return _events(connection, run_id, after)

    @transaction
    def starting_with(self, connection: sa.Connection, prefix: str = "") -> list[RunRecord]:
        return _records(connection, schema.runs.c.run_id.startswith(prefix, autoescape=True))

    @transaction
    def of_workflow(self, connection: sa.Connection, workflow_id: str) -> list[RunRecord]:
        return _records(connection, schema.runs.c.workflow_id == workflow_id)


def _records(connection: sa.Connection, condition: sa.ColumnElement[bool]) -> list[RunRecord]:
    rows = connection.execute(schema.runs.select().where(condition).order_by(schema.runs.c.created_at.desc()))
    return [RunRecord.model_validate(dict(row)) for row in rows.mappings()]


def _encode(event: Event) -> str:
    return event.model_dump_json(by_alias=True)


def _events(connection: sa.Connection, run_id: str, after: int) -> list[Event]:
    columns = schema.events.c
    query = sa.select(columns.body).where(columns.run_id == run_id, columns.number > after).order_by(columns.number)
    return [Event.model_validate_json(body) for body in connection.scalars(query)]
