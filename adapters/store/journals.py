"""Station attempts and the journals that they write, each under its fence."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from adapters.store.database import Tables, transaction
from adapters.store.schema import COUNTERS, messages, runs, station_attempts
from contracts.conversation import Message, Usage
from contracts.errors import Superseded
from contracts.store import Attempt, JournalEntry

PAGE_ENTRIES = 200

_attempts = station_attempts.c


class SqlJournals(Tables):
    @transaction
    def begin(self, connection: sa.Connection, run_id: str, step: str, node: str) -> int:
        # Attempts that begin at the same moment queue up on the run's row.
        connection.execute(runs.update().where(runs.c.run_id == run_id).values(status=runs.c.status))
        earlier = (_attempts.run_id == run_id, _attempts.step == step, _attempts.status == "running")
        connection.execute(station_attempts.update().where(*earlier).values(status="superseded"))
        now = datetime.now(UTC)
        row = {"run_id": run_id, "step": step, "node": node, "status": "running", "started_at": now, "active_at": now}
        return int(connection.execute(station_attempts.insert().returning(_attempts.id), row).scalar_one())

    @transaction
    def end(self, connection: sa.Connection, attempt: int, status: str) -> None:
        _update_under_fence(connection, attempt, {"status": status})

    @transaction
    def append(self, connection: sa.Connection, attempt: int, conversation: str, message: Message) -> None:
        run_id = _update_under_fence(connection, attempt, _adding(message.usage) if message.usage else {})
        row = {"run_id": run_id, "attempt_id": attempt, "conversation": conversation, "snapshot": message.snapshot}
        body = message.model_dump_json(exclude_none=True)
        connection.execute(messages.insert(), {**row, "at": datetime.now(UTC), "body": body})

    @transaction
    def conversation(self, connection: sa.Connection, run_id: str, conversation: str) -> list[Message]:
        query = sa.select(messages.c.body).where(messages.c.run_id == run_id, messages.c.conversation == conversation)
        return [Message.model_validate_json(body) for body in connection.scalars(query.order_by(messages.c.id))]

    @transaction
    def entries(self, connection: sa.Connection, run_id: str, after: int = 0) -> list[JournalEntry]:
        return _entries(
            connection, _of_run(run_id).where(messages.c.id > after).order_by(messages.c.id).limit(PAGE_ENTRIES)
        )

    @transaction
    def latest_entries(self, connection: sa.Connection, run_id: str, count: int) -> list[JournalEntry]:
        return _entries(connection, _of_run(run_id).order_by(messages.c.id.desc()).limit(count))[::-1]

    @transaction
    def attempts(self, connection: sa.Connection, run_id: str) -> list[Attempt]:
        query = station_attempts.select().where(_attempts.run_id == run_id).order_by(_attempts.id)
        return [
            Attempt(
                **{name: row[name] for name in Attempt.model_fields if name != "usage"},
                usage=Usage(**{name: row[name] for name in Usage.model_fields}),
            )
            for row in connection.execute(query).mappings()
        ]

    @transaction
    def latest_snapshot(self, connection: sa.Connection, run_id: str, steps: Sequence[str]) -> str | None:
        query = sa.select(messages.c.snapshot).where(messages.c.run_id == run_id, messages.c.snapshot.is_not(None))
        query = query.join_from(messages, station_attempts).where(_attempts.step.in_(steps))
        snapshot: str | None = connection.scalar(query.order_by(messages.c.id.desc()).limit(1))
        return snapshot


def _of_run(run_id: str) -> sa.Select[Any]:
    return sa.select(messages, _attempts.step).join_from(messages, station_attempts).where(messages.c.run_id == run_id)


def _entries(connection: sa.Connection, query: sa.Select[Any]) -> list[JournalEntry]:
    return [
        JournalEntry(
            id=row.id,
            step=row.step,
            conversation=row.conversation,
            at=row.at,
            message=Message.model_validate_json(row.body),
        )
        for row in connection.execute(query)
    ]


def _update_under_fence(connection: sa.Connection, attempt: int, values: dict[str, Any]) -> str:
    """The row stays locked until the commit, so no later attempt can begin in between."""
    holder = station_attempts.update().where(_attempts.id == attempt, _attempts.status == "running")
    run_id = connection.scalar(holder.values(**values, active_at=datetime.now(UTC)).returning(_attempts.run_id))
    if run_id is None:
        raise Superseded(f"Attempt {attempt} no longer holds its step.")
    return str(run_id)


def _adding(usage: Usage) -> dict[str, Any]:
    sums: dict[str, Any] = {name: _attempts[name] + getattr(usage, name) for name in COUNTERS}
    if usage.cost_usd is not None:
        sums["cost_usd"] = sa.func.coalesce(_attempts.cost_usd, 0.0) + usage.cost_usd
    return sums
