"""The effect journal."""

from datetime import UTC, datetime

import sqlalchemy as sa

from adapters.store.database import Tables, transaction
from adapters.store.schema import effects
from contracts.effects import Effect, EffectRecord, EffectStatus


class SqlEffects(Tables):
    @transaction
    def intend(self, connection: sa.Connection, effect: Effect) -> EffectRecord:
        row = {"key": effect.key, "run_id": effect.run_id, "body": effect.model_dump_json()}
        insert = self.insert_if_absent(effects)
        connection.execute(insert.values(**row, status="intended", sends=0, updated_at=datetime.now(UTC)))
        return _records(connection, effects.c.key == effect.key)[0]

    @transaction
    def mark(self, connection: sa.Connection, key: str, status: EffectStatus, evidence: str | None = None) -> None:
        update = effects.update().where(effects.c.key == key, effects.c.status != "applied")
        sends = effects.c.sends + int(status == "sending")
        connection.execute(update.values(status=status, sends=sends, evidence=evidence, updated_at=datetime.now(UTC)))

    @transaction
    def of_run(self, connection: sa.Connection, run_id: str) -> list[EffectRecord]:
        return _records(connection, effects.c.run_id == run_id)


def _records(connection: sa.Connection, condition: sa.ColumnElement[bool]) -> list[EffectRecord]:
    return [
        EffectRecord(
            effect=Effect.model_validate_json(row.body),
            status=row.status,
            sends=row.sends,
            evidence=row.evidence,
            updated_at=row.updated_at,
        )
        for row in connection.execute(effects.select().where(condition).order_by(effects.c.updated_at))
    ]
