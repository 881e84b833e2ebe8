"""The effect journal. A lease is the id of an attempt's row, and each change of status is conditional on it."""

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from adapters.store.database import StorePart, transaction
from adapters.store.schema import effect_attempts, effects
from common import clock
from common.worker_id import worker_id
from contracts.effects import Effect, EffectAttempt, EffectRecord, EffectStatus
from contracts.errors import Superseded
from contracts.tickets.providers import Receipt

_effect = effects.c
_attempt = effect_attempts.c
UNLEASED = dict.fromkeys(("lease", "leased_until", "worker"))


class SqlEffects(StorePart):
    @transaction
    def intend(self, connection: sa.Connection, effect: Effect) -> EffectRecord:
        now = clock.now()
        row = {"key": effect.key, "id": effect.marker, "run_id": effect.run_id, "subject": effect.intent.subject}
        fresh = {
            "body": effect.model_dump_json(),
            "status": "intended",
            "sends": 0,
            "created_at": now,
            "updated_at": now,
        }
        connection.execute(self.insert_if_absent(effects), row | fresh)
        return _records(connection, _effect.key == effect.key)[0]

    @transaction
    def lease(self, connection: sa.Connection, key: str, seconds: float) -> tuple[int, EffectRecord] | None:
        now = clock.now()
        until = now + timedelta(seconds=seconds)
        taking = effects.update().where(_effect.key == key, is_unleased(now))
        if not connection.execute(taking.values(leased_until=until, worker=worker_id())).rowcount:
            return None
        row = {"key": key, "at": now, "result": "looking"}
        lease = int(connection.execute(effect_attempts.insert().returning(_attempt.id), row).scalar_one())
        connection.execute(effects.update().where(_effect.key == key).values(lease=lease))
        return lease, _records(connection, _effect.key == key)[0]

    @transaction
    def renew(self, connection: sa.Connection, key: str, lease: int, seconds: float) -> bool:
        return _under_lease(connection, key, lease, leased_until=clock.now() + timedelta(seconds=seconds))

    @transaction
    def sending(self, connection: sa.Connection, key: str, lease: int) -> None:
        now = clock.now()
        if not _under_lease(
            connection, key, lease, status="sending", sends=_effect.sends + 1, in_doubt_since=now, updated_at=now
        ):
            raise Superseded(f"Attempt {lease} no longer holds its effect.")
        connection.execute(effect_attempts.update().where(_attempt.id == lease).values(result="sending"))

    @transaction
    def conclude(
        self,
        connection: sa.Connection,
        key: str,
        lease: int,
        status: EffectStatus,
        evidence: str,
        receipt: Receipt | None,
        *,
        in_doubt: bool,
    ) -> None:
        now = clock.now()
        result: str = status
        if status == "intended":
            result = "unknown" if in_doubt else "deferred"
        connection.execute(
            effect_attempts.update().where(_attempt.id == lease).values(result=result, evidence=evidence)
        )
        values = {"status": status, "evidence": evidence, "receipt": receipt and receipt.model_dump_json()}
        doubt = now if in_doubt else None
        _under_lease(connection, key, lease, **values, **UNLEASED, in_doubt_since=doubt, updated_at=now)

    @transaction
    def find(self, connection: sa.Connection, reference: str) -> list[EffectRecord]:
        return _records(connection, sa.or_(_effect.key == reference, _effect.id.between(reference, f"{reference}g")))

    @transaction
    def of_run(self, connection: sa.Connection, run_id: str) -> list[EffectRecord]:
        return _records(connection, _effect.run_id == run_id)

    @transaction
    def of_subject(self, connection: sa.Connection, subject: str) -> list[EffectRecord]:
        return _records(connection, _effect.subject == subject)

    @transaction
    def attempts(self, connection: sa.Connection, keys: Collection[str]) -> list[EffectAttempt]:
        rows = connection.execute(effect_attempts.select().where(_attempt.key.in_(keys)).order_by(_attempt.id))
        return [EffectAttempt.model_validate(dict(row)) for row in rows.mappings()]


def is_unleased(now: datetime) -> sa.ColumnElement[bool]:
    return sa.or_(_effect.leased_until.is_(None), _effect.leased_until < now)


def _under_lease(connection: sa.Connection, key: str, holder: int, /, **values: Any) -> bool:
    """Updates the effect only if `holder` still has its lease, and says whether it did."""
    update = effects.update().where(_effect.key == key, _effect.lease == holder).values(values)
    return bool(connection.execute(update).rowcount)


def _records(connection: sa.Connection, condition: sa.ColumnElement[bool]) -> list[EffectRecord]:
    return [
        EffectRecord(
            **{name: row[name] for name in ("id", "status", "sends", "evidence", "in_doubt_since", "updated_at")},
            effect=Effect.model_validate_json(row["body"]),
            receipt=row["receipt"] and Receipt.model_validate_json(row["receipt"]),
        )
        for row in connection.execute(effects.select().where(condition).order_by(_effect.created_at)).mappings()
    ]
