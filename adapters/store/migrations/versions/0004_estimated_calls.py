"""Counts the model calls whose usage the server did not report."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("station_attempts", sa.Column("estimated_calls", sa.BigInteger, nullable=False, server_default="0"))
