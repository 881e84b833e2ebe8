"""Tickets: the inbox, the ledger and its outbox, leases for effects, and brakes."""

import hashlib
import json

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
INSTANT = sa.DateTime(timezone=True)


def upgrade() -> None:
    _extend_runs()
    _rebuild_effects()
    op.create_table(
        "effect_attempts",
        sa.Column("id", SERIAL, primary_key=True),
        sa.Column("key", sa.Text, nullable=False, index=True),
        sa.Column("at", INSTANT, nullable=False),
        sa.Column("result", sa.Text, nullable=False),
        sa.Column("evidence", sa.Text),
    )
    op.create_table(
        "deliveries",
        sa.Column("id", SERIAL, primary_key=True),
        sa.Column("at", INSTANT, nullable=False),
        sa.Column("due_at", INSTANT, index=True),
        sa.Column("outcome", sa.Text),
        sa.Column("body", sa.Text, nullable=False),
    )
    op.create_table("cursors", sa.Column("name", sa.Text, primary_key=True), sa.Column("at", INSTANT, nullable=False))
    op.create_table(
        "pulls",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("connection", "repository", "key")),
        sa.Column("head", sa.Text, nullable=False),
        sa.Column("unsettled_until", INSTANT),
    )
    op.create_table(
        "observations",
        sa.Column("id", SERIAL, primary_key=True),
        sa.Column("once", sa.Text, nullable=False, unique=True),
        *(sa.Column(name, sa.Text, index=True) for name in ("believed", "run_id")),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("digest", "body")),
        sa.Column("revision", INSTANT),
    )
    op.create_table(
        "outbox",
        sa.Column("id", SERIAL, primary_key=True),
        sa.Column("body", sa.Text, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "brakes",
        sa.Column("scope", sa.Text, primary_key=True),
        sa.Column("actor", sa.Text),
        sa.Column("at", INSTANT, nullable=False),
    )


def _extend_runs() -> None:
    for name in ("project", "ticket", "held"):
        op.add_column("runs", sa.Column(name, sa.Text))
    op.add_column("runs", sa.Column("has_turn", sa.Boolean))
    op.add_column("runs", sa.Column("changed_at", INSTANT))
    op.execute("UPDATE runs SET changed_at = CURRENT_TIMESTAMP")
    for name in ("workflow_id", "ticket", "has_turn"):
        op.create_index(f"ix_runs_{name}", "runs", [name])
    active = sa.text("status NOT IN ('completed', 'failed', 'cancelled')")
    op.create_index(
        "one_active_run_a_ticket",
        "runs",
        ["project", "ticket"],
        unique=True,
        sqlite_where=active,
        postgresql_where=active,
    )
    op.create_index("ix_station_attempts_active_at", "station_attempts", ["active_at"])


def _rebuild_effects() -> None:
    """An effect may now belong to a ticket that has no run. Every earlier one created a branch."""
    old = sa.Table("effects", sa.MetaData(), autoload_with=op.get_bind())
    rows = [dict(row) for row in op.get_bind().execute(old.select()).mappings()]
    op.drop_table("effects")
    new = op.create_table(
        "effects",
        sa.Column("key", sa.Text, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False, index=True) for name in ("id", "subject")),
        sa.Column("run_id", sa.Text, index=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("status", "body")),
        sa.Column("sends", sa.Integer, nullable=False),
        sa.Column("lease", sa.BigInteger),
        *(sa.Column(name, INSTANT) for name in ("leased_until", "in_doubt_since")),
        *(sa.Column(name, sa.Text) for name in ("evidence", "receipt")),
        *(sa.Column(name, INSTANT, nullable=False) for name in ("created_at", "updated_at")),
    )
    for row in rows:
        derived = {
            "id": hashlib.sha256(row["key"].encode()).hexdigest()[:20],
            "subject": json.loads(row["body"])["intent"]["branch"],
            "created_at": row["updated_at"],
        }
        op.get_bind().execute(new.insert(), row | derived)
