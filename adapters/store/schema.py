"""The tables. A change here needs a migration; a test proves that the two agree."""

from datetime import UTC, datetime

import sqlalchemy as sa

REVISION = "0011"


class Instant(sa.TypeDecorator[datetime]):
    """UTC on the way in and out, which SQLite does not remember by itself."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value.astimezone(UTC) if value else None

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value.replace(tzinfo=value.tzinfo or UTC).astimezone(UTC) if value else None


_SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_ACTIVE = sa.text("status NOT IN ('completed', 'failed', 'cancelled')")
COUNTERS = (
    "calls",
    "input_tokens",
    "output_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "estimated_calls",
    "unpriced_calls",
)

metadata = sa.MetaData()

runs = sa.Table(
    "runs",
    metadata,
    sa.Column("run_id", sa.Text, primary_key=True),
    sa.Column("title", sa.Text, nullable=False),
    sa.Column("definition", sa.Text, nullable=False),
    sa.Column("repository", sa.Text, nullable=False),
    sa.Column("status", sa.Text, nullable=False, index=True),
    sa.Column("created_at", Instant, nullable=False, index=True),
    sa.Column("workflow_id", sa.Text, index=True),
    sa.Column("project", sa.Text),
    sa.Column("ticket", sa.Text, index=True),
    sa.Column("has_turn", sa.Boolean, index=True),
    sa.Column("held", sa.Text),
    sa.Column("changed_at", Instant),
    sa.Column("requester", sa.Text),
    sa.Column("ended_period", sa.Integer, index=True),  # see reporting/periods.py
    sa.Column("verified", sa.Boolean),  # null until the run has ended
    sa.Column("queued_at", Instant),  # when it first needed a turn, since it was last set running
    sa.Column("hold_kind", sa.Text, index=True),  # null unless it waits for a turn
    sa.Column("shown_hold", sa.Text),  # the hold that its ticket shows
    sa.Column("transcript_removed_at", Instant),
    sa.Index(
        "one_active_run_a_ticket", "project", "ticket", unique=True, sqlite_where=_ACTIVE, postgresql_where=_ACTIVE
    ),
)

# Apart from `runs`, since a goal can be long. See reporting/search.py.
run_texts = sa.Table(
    "run_texts",
    metadata,
    sa.Column("run_id", sa.Text, sa.ForeignKey("runs.run_id"), primary_key=True),
    sa.Column("text", sa.Text, nullable=False),
)

# Triggers refuse every update and delete.
events = sa.Table(
    "events",
    metadata,
    sa.Column("run_id", sa.Text, sa.ForeignKey("runs.run_id"), primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("body", sa.Text, nullable=False),
)

blobs = sa.Table(
    "blobs",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("created_at", Instant, nullable=False),
    sa.Column("content", sa.LargeBinary, nullable=False),
)

station_attempts = sa.Table(
    "station_attempts",
    metadata,
    sa.Column("id", _SERIAL, primary_key=True),
    sa.Column("run_id", sa.Text, sa.ForeignKey("runs.run_id"), nullable=False, index=True),
    sa.Column("step", sa.Text, nullable=False),
    sa.Column("node", sa.Text, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("started_at", Instant, nullable=False),
    sa.Column("active_at", Instant, nullable=False, index=True),
    *(sa.Column(name, sa.BigInteger, nullable=False, default=0) for name in COUNTERS),
    sa.Column("cost_usd", sa.Double),
    sa.Index(
        "one_attempt_holds_the_fence",
        "run_id",
        "step",
        unique=True,
        sqlite_where=sa.text("status = 'running'"),
        postgresql_where=sa.text("status = 'running'"),
    ),
)

messages = sa.Table(
    "messages",
    metadata,
    sa.Column("id", _SERIAL, primary_key=True),
    sa.Column("run_id", sa.Text, sa.ForeignKey("runs.run_id"), nullable=False),
    sa.Column("attempt_id", _SERIAL, sa.ForeignKey("station_attempts.id"), nullable=False),
    sa.Column("conversation", sa.Text, nullable=False),
    sa.Column("at", Instant, nullable=False),
    sa.Column("snapshot", sa.Text),
    sa.Column("body", sa.Text, nullable=False),
    sa.Index("messages_of_run", "run_id", "id"),
    sa.Index("messages_of_conversation", "run_id", "conversation", "id"),
)

# The usage in `messages`, summed as each is written, so that a report reads no message.
model_usage = sa.Table(
    "model_usage",
    metadata,
    sa.Column("run_id", sa.Text, sa.ForeignKey("runs.run_id"), primary_key=True),
    sa.Column("model", sa.Text, primary_key=True),
    sa.Column("period", sa.Integer, primary_key=True, autoincrement=False, index=True),
    *(sa.Column(name, sa.BigInteger, nullable=False) for name in COUNTERS),
    sa.Column("cost_usd", sa.Double),
    sqlite_with_rowid=False,  # a call then writes one page, and not a second for the key's index
)

# Merged pull requests, and the commits that runs delivered to local branches.
changes = sa.Table(
    "changes",
    metadata,
    sa.Column("repository", sa.Text, primary_key=True),
    sa.Column("commit_id", sa.Text, primary_key=True),
    sa.Column("run_id", sa.Text, sa.ForeignKey("runs.run_id"), nullable=False, index=True),
    sa.Column("base_name", sa.Text, nullable=False),
    sa.Column("merged", sa.Boolean, nullable=False),
)

effects = sa.Table(
    "effects",
    metadata,
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("id", sa.Text, nullable=False, index=True),
    sa.Column("run_id", sa.Text, index=True),
    sa.Column("subject", sa.Text, nullable=False, index=True),
    sa.Column("status", sa.Text, nullable=False, index=True),
    sa.Column("sends", sa.Integer, nullable=False),
    sa.Column("lease", sa.BigInteger),
    sa.Column("leased_until", Instant),
    sa.Column("worker", sa.Integer, index=True),  # who holds the lease
    sa.Column("in_doubt_since", Instant),
    sa.Column("evidence", sa.Text),
    sa.Column("receipt", sa.Text),
    sa.Column("created_at", Instant, nullable=False),
    sa.Column("updated_at", Instant, nullable=False),
    sa.Column("body", sa.Text, nullable=False),
)

effect_attempts = sa.Table(
    "effect_attempts",
    metadata,
    sa.Column("id", _SERIAL, primary_key=True),
    sa.Column("key", sa.Text, nullable=False, index=True),
    sa.Column("at", Instant, nullable=False),
    sa.Column("result", sa.Text, nullable=False),
    sa.Column("evidence", sa.Text),
)

deliveries = sa.Table(
    "deliveries",
    metadata,
    sa.Column("id", _SERIAL, primary_key=True),
    sa.Column("at", Instant, nullable=False),
    sa.Column("due_at", Instant, index=True),  # null once it has been dealt with
    sa.Column("worker", sa.Integer),  # who claimed it last
    sa.Column("outcome", sa.Text),
    sa.Column("body", sa.Text, nullable=False),
)

cursors = sa.Table(
    "cursors",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("at", Instant, nullable=False),
)

pulls = sa.Table(
    "pulls",
    metadata,
    sa.Column("connection", sa.Text, primary_key=True),
    sa.Column("repository", sa.Text, primary_key=True),
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("head", sa.Text, nullable=False),
    sa.Column("unsettled_until", Instant),
)

observations = sa.Table(
    "observations",
    metadata,
    sa.Column("id", _SERIAL, primary_key=True),
    sa.Column("once", sa.Text, nullable=False, unique=True),
    sa.Column("believed", sa.Text, index=True),  # the identity, unless this row only reports a repeat or a conflict
    sa.Column("digest", sa.Text, nullable=False),
    sa.Column("revision", Instant),
    sa.Column("run_id", sa.Text, index=True),
    sa.Column("body", sa.Text, nullable=False),
)

outbox = sa.Table(
    "outbox",
    metadata,
    sa.Column("id", _SERIAL, primary_key=True),
    sa.Column("body", sa.Text, nullable=False),
    sqlite_autoincrement=True,  # rows are deleted, and an id must never come back
)

brakes = sa.Table(
    "brakes",
    metadata,
    sa.Column("scope", sa.Text, primary_key=True),
    sa.Column("actor", sa.Text),
    sa.Column("at", Instant, nullable=False),
)

operators = sa.Table(
    "operators",
    metadata,
    sa.Column("folded_name", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("role", sa.Text, nullable=False),
    sa.Column("projects", sa.Text, nullable=False),  # a JSON array, or null for every project
    sa.Column("token_hash", sa.Text, nullable=False, unique=True),
)

sign_ins = sa.Table(
    "sign_ins",
    metadata,
    sa.Column("key_hash", sa.Text, primary_key=True),
    sa.Column("folded_name", sa.Text, nullable=False),
    sa.Column("expires_at", Instant, nullable=False),
    sa.Column("body", sa.Text, nullable=False),
)

# Triggers refuse every update and delete.
audit = sa.Table(
    "audit",
    metadata,
    sa.Column("id", _SERIAL, primary_key=True),
    sa.Column("at", Instant, nullable=False),
    sa.Column("actor", sa.Text),
    sa.Column("folded_actor", sa.Text, nullable=False),
    sa.Column("self_declared", sa.Boolean, nullable=False),
    sa.Column("action", sa.Text, nullable=False),
    *(sa.Column(name, sa.Text) for name in ("project", "run_id", "subject", "artifact", "text")),
)

recipes = sa.Table(
    "recipes",
    metadata,
    sa.Column("location", sa.Text, primary_key=True),
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("body", sa.Text, nullable=False),
    sa.Column("at", sa.DateTime(timezone=True), nullable=False),
)

# Triggers refuse every update and delete, here and in `publications`.
definitions = sa.Table(
    "definitions",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("revision", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("digest", sa.Text, nullable=False),
    sa.Column("body", sa.Text, nullable=False),
)

publications = sa.Table(
    "publications",
    metadata,
    sa.Column("id", _SERIAL, primary_key=True),
    sa.Column("action", sa.Text, nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("revision", sa.Integer, nullable=False),
    sa.Column("actor", sa.Text),
    sa.Column("reason", sa.Text),
    sa.Column("at", Instant, nullable=False),
    sa.ForeignKeyConstraint(["name", "revision"], ["definitions.name", "definitions.revision"]),
)
