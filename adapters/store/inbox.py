"""Hints that wait to be read: webhook deliveries, and what polls have found since their cursors."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from adapters.store.database import StorePart, transaction
from adapters.store.schema import cursors, deliveries, pulls
from common import clock
from common.worker_id import worker_id
from contracts.tickets.observations import InboxItem, WatchedPull
from contracts.tickets.providers import scope_of

_delivery = deliveries.c


class SqlInbox(StorePart):
    @transaction
    def receive(
        self, connection: sa.Connection, received: Sequence[InboxItem], cursor: tuple[str, datetime] | None = None
    ) -> None:
        now = clock.now()
        rows = [
            {
                "at": now,
                "due_at": now if each.hint else None,
                "outcome": None if each.hint else "not handled",
                "body": each.model_dump_json(),
            }
            for each in received
        ]
        if rows:
            connection.execute(deliveries.insert(), rows)
        if cursor:
            connection.execute(self.upsert(cursors, {"name": cursor[0], "at": cursor[1]}))

    @transaction
    def cursor(self, connection: sa.Connection, name: str) -> datetime | None:
        at: datetime | None = connection.scalar(sa.select(cursors.c.at).where(cursors.c.name == name))
        return at

    @transaction
    def claim(self, connection: sa.Connection, seconds: float, limit: int) -> list[InboxItem]:
        now = clock.now()
        due = list(
            connection.scalars(
                sa.select(_delivery.id).where(_delivery.due_at <= now).order_by(_delivery.due_at).limit(limit)
            )
        )
        if not due:
            return []
        claiming = deliveries.update().where(_delivery.id.in_(due), _delivery.due_at <= now)
        claiming = claiming.values(due_at=now + timedelta(seconds=seconds), worker=worker_id())
        rows = connection.execute(claiming.returning(_delivery.id, _delivery.body))
        return [InboxItem.model_validate_json(body).but(id=number) for number, body in sorted(map(tuple, rows))]

    @transaction
    def finish(self, connection: sa.Connection, done: Collection[int], outcome: str) -> None:
        connection.execute(deliveries.update().where(_delivery.id.in_(done)).values(due_at=None, outcome=outcome))

    @transaction
    def watch(self, connection: sa.Connection, pull: WatchedPull) -> None:
        connection.execute(self.upsert(pulls, {**dict(pull), "repository": scope_of(pull.key).lower()}))

    @transaction
    def watched(self, connection: sa.Connection, name: str, repository: str, head: str | None = None) -> list[str]:
        wanted = sa.or_(pulls.c.head == head, pulls.c.unsettled_until > clock.now())
        return list(connection.scalars(_pulls_in(name, repository).where(wanted)))

    @transaction
    def followed(self, connection: sa.Connection, name: str, repository: str) -> list[str]:
        return list(connection.scalars(_pulls_in(name, repository).where(pulls.c.unsettled_until.is_not(None))))


def _pulls_in(connection_name: str, repository: str) -> sa.Select[Any]:
    return sa.select(pulls.c.key).where(pulls.c.connection == connection_name, pulls.c.repository == repository.lower())
