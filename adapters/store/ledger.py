"""The ledger of observations, and the outbox that is written in the same transaction."""

from collections.abc import Collection, Mapping

import sqlalchemy as sa

from adapters.store.database import StorePart, transaction
from adapters.store.schema import observations, outbox
from contracts.tickets.observations import LastSeen, LedgerEntry, OutboxItem

_seen = observations.c


class SqlLedger(StorePart):
    @transaction
    def last_seen(self, connection: sa.Connection, identities: Collection[str]) -> Mapping[str, LastSeen]:
        latest = sa.select(sa.func.max(_seen.id)).where(_seen.believed.in_(identities)).group_by(_seen.believed)
        query = sa.select(_seen.believed, _seen.id, _seen.digest, _seen.revision).where(_seen.id.in_(latest))
        return {identity: LastSeen(*rest) for identity, *rest in connection.execute(query)}

    @transaction
    def record(self, connection: sa.Connection, once: str, entry: LedgerEntry, lane: str, *, believed: bool) -> bool:
        seen = entry.observation
        row = {"once": once, "believed": seen.identity if believed else None, "run_id": entry.run_id}
        about = {"digest": seen.digest, "revision": seen.revision, "body": entry.model_dump_json()}
        if connection.scalar(self.insert_if_absent(observations).returning(_seen.id), row | about) is None:
            return False
        for message in entry.messages:
            item = OutboxItem(id=0, project=entry.project, lane=lane, message=message)
            connection.execute(outbox.insert(), {"body": item.model_dump_json()})
        return True

    @transaction
    def of_run(self, connection: sa.Connection, run_id: str) -> list[LedgerEntry]:
        bodies = connection.scalars(sa.select(_seen.body).where(_seen.run_id == run_id).order_by(_seen.id))
        return [LedgerEntry.model_validate_json(body) for body in bodies]

    @transaction
    def pending(self, connection: sa.Connection) -> list[OutboxItem]:
        rows = connection.execute(outbox.select().order_by(outbox.c.id))
        return [OutboxItem.model_validate_json(row.body).but(id=row.id) for row in rows]

    @transaction
    def mark_sent(self, connection: sa.Connection, item_id: int) -> None:
        connection.execute(outbox.delete().where(outbox.c.id == item_id))
