"""Counts the model calls whose price is unknown."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("station_attempts", sa.Column("unpriced_calls", sa.BigInteger, nullable=False, server_default="0"))
    op.execute("UPDATE station_attempts SET unpriced_calls = calls WHERE cost_usd IS NULL")
