"""Finds the processes of an older release that are connected to PostgreSQL.

Each session holds a shared lock that names the schema which its release knows. Releases before 0.2.0 hold none.
So a session of Forge's user and application without this release's lock is taken to be an older release's.
"""

import sqlalchemy as sa

from contracts.errors import OlderReleaseConnected

_FIRST_MARK = 0x466F726765_0000
_UNMARKED_SESSIONS = sa.text(
    """
    SELECT DISTINCT coalesce(host(client_addr), 'the database''s own machine') FROM pg_stat_activity
    WHERE backend_type = 'client backend' AND datname = current_database() AND usename = session_user
        AND application_name = current_setting('application_name')
        AND pid NOT IN (
            SELECT pid FROM pg_locks
            WHERE locktype = 'advisory' AND objsubid = 1 AND (classid::bigint << 32) + objid::bigint = :mark
        )
    ORDER BY 1
    """
)


def marking_statement(revision: str) -> str:
    return f"SELECT pg_advisory_lock_shared({_mark(revision)})"


def require_no_older_release(connection: sa.Connection, revision: str) -> None:
    if machines := connection.scalars(_UNMARKED_SESSIONS, {"mark": _mark(revision)}).all():
        raise OlderReleaseConnected(
            f"The store must be migrated, and an older Forge still uses it, from {', '.join(machines)}. "
            "Upgrade or stop it. Any other client with Forge's database user and application name counts as one."
        )


def _mark(revision: str) -> int:
    return _FIRST_MARK + int(revision)
