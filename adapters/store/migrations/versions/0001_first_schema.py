"""Runs, events, blobs, station attempts, messages and effects."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_INSTANT = sa.DateTime(timezone=True)
_SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "runs",
        sa.Column("run_id", sa.Text, primary_key=True),
        *_texts("title", "definition", "repository", "status"),
        sa.Column("created_at", _INSTANT, nullable=False),
    )
    op.create_table(
        "events",
        sa.Column("run_id", sa.Text, sa.ForeignKey("runs.run_id"), primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
        *_texts("kind", "body"),
    )
    _forbid_rewriting_events()
    op.create_table(
        "blobs",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("created_at", _INSTANT, nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    counters = ("calls", "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
    op.create_table(
        "station_attempts",
        sa.Column("id", _SERIAL, primary_key=True),
        sa.Column("run_id", sa.Text, sa.ForeignKey("runs.run_id"), nullable=False, index=True),
        *_texts("step", "node", "status"),
        *(sa.Column(name, _INSTANT, nullable=False) for name in ("started_at", "active_at")),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in counters),
        sa.Column("cost_usd", sa.Double),
    )
    running = sa.text("status = 'running'")
    op.create_index(
        "one_attempt_holds_the_fence",
        "station_attempts",
        ["run_id", "step"],
        unique=True,
        sqlite_where=running,
        postgresql_where=running,
    )
    op.create_table(
        "messages",
        sa.Column("id", _SERIAL, primary_key=True),
        sa.Column("run_id", sa.Text, sa.ForeignKey("runs.run_id"), nullable=False),
        sa.Column("attempt_id", _SERIAL, sa.ForeignKey("station_attempts.id"), nullable=False),
        *_texts("conversation"),
        sa.Column("at", _INSTANT, nullable=False),
        sa.Column("snapshot", sa.Text),
        *_texts("body"),
    )
    op.create_index("messages_of_run", "messages", ["run_id", "id"])
    op.create_index("messages_of_conversation", "messages", ["run_id", "conversation", "id"])
    op.create_table(
        "effects",
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("run_id", sa.Text, sa.ForeignKey("runs.run_id"), nullable=False, index=True),
        *_texts("status"),
        sa.Column("sends", sa.Integer, nullable=False),
        sa.Column("evidence", sa.Text),
        sa.Column("updated_at", _INSTANT, nullable=False),
        *_texts("body"),
    )


def _texts(*names: str) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.Text, nullable=False) for name in names]


def _forbid_rewriting_events() -> None:
    if op.get_bind().dialect.name == "sqlite":
        for verb in ("update", "delete"):
            op.execute(
                f"CREATE TRIGGER events_no_{verb} BEFORE {verb} ON events "
                "BEGIN SELECT RAISE(ABORT, 'events are append-only'); END"
            )
        return
    op.execute(
        "CREATE FUNCTION refuse_rewriting() RETURNS trigger LANGUAGE plpgsql AS "
        "$$ BEGIN RAISE EXCEPTION USING MESSAGE = TG_TABLE_NAME || ' are append-only'; END $$"
    )
    op.execute(
        "CREATE TRIGGER events_append_only BEFORE UPDATE OR DELETE ON events "
        "FOR EACH ROW EXECUTE FUNCTION refuse_rewriting()"
    )
