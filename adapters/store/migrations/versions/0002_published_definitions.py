"""Published definitions, and the name of each run's workflow."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("runs", sa.Column("workflow_id", sa.Text))
    op.execute("UPDATE runs SET workflow_id = 'forge-' || run_id")
    op.create_table(
        "definitions",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("revision", sa.Integer, primary_key=True, autoincrement=False),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("digest", "body")),
    )
    op.create_table(
        "publications",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("action", "name")),
        sa.Column("revision", sa.Integer, nullable=False),
        *(sa.Column(name, sa.Text) for name in ("actor", "reason")),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["name", "revision"], ["definitions.name", "definitions.revision"]),
    )
    for table in ("definitions", "publications"):
        for verb in ("update", "delete"):
            refusal = "FOR EACH ROW EXECUTE FUNCTION refuse_rewriting()"
            if op.get_bind().dialect.name == "sqlite":
                refusal = f"BEGIN SELECT RAISE(ABORT, '{table} are append-only'); END"
            op.execute(f"CREATE TRIGGER {table}_no_{verb} BEFORE {verb} ON {table} {refusal}")
