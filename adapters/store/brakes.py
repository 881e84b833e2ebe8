"""Fleet-wide limits: the operator's pauses, the number of active runs, and the day's cost."""

from datetime import UTC, datetime

import sqlalchemy as sa

from adapters.store.database import StorePart, transaction
from adapters.store.schema import brakes, runs, station_attempts
from contracts.ports.store import EVERYTHING

_TURNS_LOCK = 0x466F726766


class SqlBrakes(StorePart):
    @transaction
    def set(self, connection: sa.Connection, scope: str, actor: str | None) -> None:
        connection.execute(self.insert_if_absent(brakes), {"scope": scope, "actor": actor, "at": datetime.now(UTC)})

    @transaction
    def release(self, connection: sa.Connection, scope: str) -> None:
        connection.execute(brakes.delete() if scope == EVERYTHING else brakes.delete().where(brakes.c.scope == scope))

    @transaction
    def reason(self, connection: sa.Connection, project: str) -> str | None:
        found = connection.execute(
            brakes.select().where(brakes.c.scope.in_([EVERYTHING, project])).order_by(brakes.c.at)
        ).first()
        if found is None:
            return None
        actor = found.actor or "an operator"
        if found.scope == EVERYTHING:
            return f"Everything was paused by {actor}. `forge resume --all` ends that."
        return f"The project {project} was paused by {actor}. `forge resume --project {project}` ends that."

    @transaction
    def take_turn(self, connection: sa.Connection, run_id: str, max_active_runs: int) -> bool:
        has_turn, status = connection.execute(
            sa.select(runs.c.has_turn, runs.c.status).where(runs.c.run_id == run_id)
        ).one()
        if has_turn or status != "running":  # a workflow that was reset must get far enough to find that out
            return True
        if connection.dialect.name == "postgresql":  # SQLite has one writer at a time as it is
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_TURNS_LOCK)))
        others = runs.alias()
        taken = (
            sa.select(sa.func.count()).where(others.c.has_turn.is_(True), others.c.run_id != run_id).scalar_subquery()
        )
        taking = runs.update().where(runs.c.run_id == run_id, runs.c.status == "running", taken < max_active_runs)
        return bool(connection.execute(taking.values(has_turn=True, held=None)).rowcount)

    @transaction
    def explain(self, connection: sa.Connection, run_id: str, held: str | None) -> None:
        """Records why a run is held. A held run gives up its turn, so that another run can be active."""
        this_run = runs.update().where(runs.c.run_id == run_id, runs.c.status == "running")
        connection.execute(this_run.values(held=held, **({"has_turn": None} if held else {})))

    @transaction
    def cost_since(self, connection: sa.Connection, moment: datetime) -> float:
        spent = sa.select(sa.func.sum(station_attempts.c.cost_usd)).where(station_attempts.c.active_at >= moment)
        return float(connection.scalar(spent) or 0)
