"""The real store, on a SQLite database in memory."""

import sqlite3
from functools import cache, partial

import sqlalchemy as sa

from adapters.store import SqlStore, schema


def empty_sql_store(faults):
    store, wipe = _store()
    wipe()
    store.database.in_thread = faults.transaction
    # Small reads meet faults too, as they do on PostgreSQL.
    store.database.read = lambda query, is_small: store.database.transact(query)
    return store


@cache
def _store():
    """One engine serves every history, because it keeps the compiled statements."""
    empty = sqlite3.connect(":memory:")
    live = sqlite3.connect(":memory:")
    store = SqlStore("sqlite:///unused")
    store.database.engine = sa.create_engine("sqlite://", creator=lambda: live, poolclass=sa.StaticPool)
    store.database._migrated = True
    schema.metadata.create_all(store.database.engine)
    live.backup(empty)
    return store, partial(empty.backup, live)
