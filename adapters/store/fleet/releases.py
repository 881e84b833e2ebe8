"""Keeps a migration of PostgreSQL from harming an older release that still runs, and from hanging on a client.

Each session holds a shared lock that names the schema which its release knows. Releases before 0.2.0 hold none.
So a session of Forge's user and application without this release's lock is taken to be an older release's.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from contracts.errors import MigrationBlocked

LOCK_TIMEOUT_MS = 3000

_FIRST_MARK = 0x466F726765_0000
_LOCK_NOT_AVAILABLE = "55P03"
_UNMARKED_SESSIONS = sa.text(
    """
    SELECT coalesce(host(client_addr), 'the local socket') AS machine, min(pid) FROM pg_stat_activity
    WHERE backend_type = 'client backend' AND datname = current_database() AND usename = session_user
        AND application_name = current_setting('application_name')
        AND pid NOT IN (
            SELECT pid FROM pg_locks
            WHERE locktype = 'advisory' AND objsubid = 1 AND (classid::bigint << 32) + objid::bigint = :mark
        )
    GROUP BY machine ORDER BY machine
    """
)


def marking_statement(revision: str) -> str:
    return f"SELECT pg_advisory_lock_shared({_mark(revision)})"


@contextmanager
def migrating_alone(connection: sa.Connection, revision: str) -> Iterator[None]:
    """Raises MigrationBlocked if an older release is connected, or if a client holds a table that must change."""
    if sessions := connection.execute(_UNMARKED_SESSIONS, {"mark": _mark(revision)}).all():
        places = ", ".join(f"{machine} (pid {pid} in pg_stat_activity)" for machine, pid in sessions)
        raise MigrationBlocked(
            f"The store must be migrated, and an older Forge still uses it, from {places}. Upgrade or stop it. "
            "A client that is not Forge needs an application_name of its own."
        )
    connection.exec_driver_sql(f"SET LOCAL lock_timeout = {LOCK_TIMEOUT_MS}")
    try:
        yield
    except sa.exc.OperationalError as error:
        if getattr(error.orig, "sqlstate", None) != _LOCK_NOT_AVAILABLE:
            raise
        raise MigrationBlocked(
            "The store must be migrated, and another client's transaction holds one of its tables, as a backup does. "
            "Let it finish, or end it."
        ) from None


def _mark(revision: str) -> int:
    return _FIRST_MARK + int(revision)
