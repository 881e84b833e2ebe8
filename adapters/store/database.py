"""Connections, transactions and migration. Database errors are translated here and nowhere else."""

import asyncio
import contextvars
import sqlite3
import threading
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import partial, wraps
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import sqlalchemy as sa
from filelock import FileLock
from sqlalchemy.dialects import postgresql, sqlite

from adapters.store.fleet.releases import marking_statement, migrating_alone
from adapters.store.schema import REVISION
from common import clock
from common.text import one_line
from contracts.errors import BadInput, InfrastructureError, StoreUnavailable

BUSY_SECONDS = 10
FROZEN_SECONDS = 8
THREADS = 10  # each uses one connection at a time
_MIGRATION_LOCK = 0x466F726765

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
PartType = TypeVar("PartType", bound="StorePart")


class Database:
    def __init__(self, url: sa.URL | str) -> None:
        self.engine = _create_engine(url)
        self._migrated = False
        self._migrating = threading.Lock()
        # Tools can fill the event loop's default pool for minutes, and commits must not wait behind them.
        self._threads = ThreadPoolExecutor(THREADS, thread_name_prefix="forge-store")

    async def in_thread(self, work: Callable[[], Result]) -> Result:
        """Like `asyncio.to_thread`, but on the store's own threads."""
        return await asyncio.get_running_loop().run_in_executor(self._threads, contextvars.copy_context().run, work)

    async def read(self, query: Callable[[sa.Connection], Result], *, is_small: bool) -> Result:
        """SQLite answers a small query sooner than a thread would wake, and its readers do not wait for a writer."""
        if is_small and self.engine.dialect.name == "sqlite":
            return self._in_transaction(query)
        return await self.transact(query)

    async def transact(self, work: Callable[[sa.Connection], Result]) -> Result:
        """Does the work in one transaction, on a thread, so that heartbeats go on meanwhile."""
        return await self.in_thread(partial(self._in_transaction, work))

    def _in_transaction(self, work: Callable[[sa.Connection], Result]) -> Result:
        with self.transaction() as connection:
            return work(connection)

    def ensure_migrated(self) -> None:
        with self._migrating, self.translating_errors():
            self._migrated = self._migrated or self._migrate()

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        self.ensure_migrated()
        with self.translating_errors(), self.engine.begin() as connection:
            if connection.dialect.name == "postgresql":  # SQLite is on this machine, and has the same clock
                clock.follow(lambda: connection.exec_driver_sql("SELECT clock_timestamp()").scalar_one())
            yield connection

    @contextmanager
    def translating_errors(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.DataError as error:  # not an outage, so a retry cannot help
            cause = one_line(str(error.orig), 300)
            raise InfrastructureError(f"The store refused a value: {cause}. Please report it.") from error
        except (sa.exc.DBAPIError, sa.exc.TimeoutError, sqlite3.Error, OSError) as error:
            cause = one_line(str(getattr(error, "orig", error)), 300)
            where = self.engine.url.database
            raise StoreUnavailable(f"The store ({where}) cannot be used: {cause}. Repair it, then resume.") from error

    def _migrate(self) -> bool:
        with self._locked_for_migration() as connection:
            exists = sa.inspect(connection).has_table("alembic_version")
            found = connection.scalar(sa.text("SELECT version_num FROM alembic_version")) if exists else None
            if found and found > REVISION:
                raise StoreUnavailable(f"The store has schema {found}, and this Forge knows {REVISION}. Upgrade Forge.")
            if found != REVISION:
                may_be_shared = found and connection.dialect.name == "postgresql"
                with migrating_alone(connection, REVISION) if may_be_shared else nullcontext():
                    _upgrade(connection)
        return True

    @contextmanager
    def _locked_for_migration(self) -> Iterator[sa.Connection]:
        if self.engine.dialect.name == "sqlite":
            with FileLock(f"{self.engine.url.database}.lock"), self.engine.begin() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
                connection.exec_driver_sql("BEGIN")  # the driver would commit each DDL statement alone
                yield connection
        else:
            with self.engine.begin() as connection:
                connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '60s'")
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
                yield connection


class StorePart:
    """The base of each class that implements one of the store's ports."""

    def __init__(self, database: Database) -> None:
        self.database = database

    def insert_if_absent(self, table: sa.Table) -> sa.Insert:
        return self._insert(table).on_conflict_do_nothing()

    def upsert(self, table: sa.Table, row: dict[str, Any], *updated: str) -> sa.Insert:
        """If the row exists, updates the columns named in `updated`, or every column if none is named."""
        changes = {name: row[name] for name in updated or row}
        return (
            self._insert(table).values(row).on_conflict_do_update(index_elements=list(table.primary_key), set_=changes)
        )

    def _insert(self, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
        return (sqlite.insert if self.database.engine.dialect.name == "sqlite" else postgresql.insert)(table)


def transaction(
    method: Callable[Concatenate[PartType, sa.Connection, Arguments], Result],
) -> Callable[Concatenate[PartType, Arguments], Coroutine[Any, Any, Result]]:
    """Runs the method through `Database.transact`."""

    @wraps(method)
    async def run(part: PartType, /, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        return await part.database.transact(lambda connection: method(part, connection, *arguments, **keywords))

    return run


def _create_engine(url: sa.URL | str) -> sa.Engine:
    try:
        parsed = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        parsed = sa.URL.create("unknown")
    if parsed.get_backend_name() in ("postgres", "postgresql"):
        return _postgresql(parsed.set(drivername="postgresql+psycopg"))
    if parsed.drivername != "sqlite" or not parsed.database:
        raise BadInput("The variable that memory.database_url_env names must hold a postgresql:// address.")
    # The connection that wrote last is the only one whose cache of pages is still valid.
    engine = sa.create_engine(parsed, pool_use_lifo=True, connect_args={"timeout": BUSY_SECONDS})

    @sa.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.executescript("PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")

    return engine


def _postgresql(url: sa.URL) -> sa.Engine:
    timeouts = {"connect_timeout": BUSY_SECONDS, "keepalives_idle": 30, "tcp_user_timeout": 60_000}
    engine = sa.create_engine(url, pool_pre_ping=True, pool_size=THREADS, connect_args=timeouts)

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.execute(marking_statement(REVISION))
        # A worker that freezes inside a transaction must not keep its locks from the one that takes over.
        connection.execute(f"SET idle_in_transaction_session_timeout = '{FROZEN_SECONDS}s'")
        connection.commit()

    return engine


def _upgrade(connection: sa.Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    command.upgrade(config, REVISION)
