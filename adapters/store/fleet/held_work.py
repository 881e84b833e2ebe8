"""The work in the store that a dead worker may have held."""

from collections.abc import Collection

import sqlalchemy as sa

from adapters.store.database import StorePart, transaction
from adapters.store.effects import UNLEASED
from adapters.store.schema import deliveries, effects, runs
from common import clock

_delivery = deliveries.c
_effect = effects.c
_run = runs.c


class SqlHeldWork(StorePart):
    @transaction
    def workflows(self, connection: sa.Connection, latest: int) -> list[str]:
        is_running = _run.status == "running"
        ids = sa.select(_run.workflow_id)
        stopped_last = ids.where(~is_running, _run.changed_at.is_not(None)).order_by(_run.changed_at.desc())
        return [*connection.scalars(ids.where(is_running)), *connection.scalars(stopped_last.limit(latest))]

    @transaction
    def end_leases(self, connection: sa.Connection, workers: Collection[int]) -> None:
        leased = effects.update().where(_effect.worker.in_(workers))
        # The request may have left just before the worker died, so the provider's time to settle counts from now.
        connection.execute(leased.where(_effect.status == "sending").values(in_doubt_since=clock.now()))
        connection.execute(leased.values(UNLEASED))

    @transaction
    def end_claims(self, connection: sa.Connection, workers: Collection[int]) -> None:
        claimed = deliveries.update().where(_delivery.due_at > clock.now(), _delivery.worker.in_(workers))
        connection.execute(claimed.values(due_at=_delivery.at, worker=None))
