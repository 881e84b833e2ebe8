"""Which worker holds an effect's lease or a delivery's claim, so that both end when it dies."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.add_column("effects", sa.Column("worker", sa.Integer))
    op.add_column("deliveries", sa.Column("worker", sa.Integer))
    op.create_index("ix_effects_worker", "effects", ["worker"])
