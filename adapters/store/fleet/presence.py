"""Which workers of a task queue are alive. Each holds a lock that is released when its process dies."""

import fcntl
import threading
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa

from adapters.home import subfolder
from adapters.store.database import Database

_LOCK = sa.text("SELECT pg_advisory_lock_shared(CAST(:queue AS integer), CAST(:worker AS integer))")
_HOLDERS = sa.text(
    """
    SELECT objid::bigint FROM pg_locks
    WHERE locktype = 'advisory' AND objsubid = 2 AND classid::bigint = :queue
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
    """
)


class SqlPresence:
    def __init__(self, database: Database, task_queue: str, worker: int) -> None:
        is_sqlite = database.engine.dialect.name == "sqlite"
        queue = zlib.crc32(task_queue.encode()) >> 1  # PostgreSQL takes a signed key of 32 bits
        self.is_certain = is_sqlite
        self._database = database
        self._locks = (_FileLocks if is_sqlite else _SessionLocks)(database.engine, queue, worker)
        self._worker = worker
        self._held = ExitStack()
        self._is_holding = False
        self._in_use = threading.Lock()

    async def attend(self) -> set[int]:
        return await self._database.in_thread(self._attend)

    async def leave(self) -> None:
        await self._database.in_thread(self._leave)

    def _attend(self) -> set[int]:
        with self._in_use, self._database.translating_errors():
            if not self._is_holding:
                self._take_lock()
            try:
                present = self._locks.holders()
            except sa.exc.SQLAlchemyError:  # the session may be gone, so the next call takes the lock again
                self._release_lock()
                raise
            if self._worker not in present:  # someone has deleted its file
                self._release_lock()
                self._take_lock()
            return present | {self._worker}

    def _leave(self) -> None:
        with self._in_use:
            self._release_lock()

    def _take_lock(self) -> None:
        self._held.enter_context(self._locks.holding())
        self._is_holding = True

    def _release_lock(self) -> None:
        self._is_holding = False
        self._held.close()


class _SessionLocks:
    """PostgreSQL releases a session's advisory locks when its connection closes."""

    def __init__(self, engine: sa.Engine, queue: int, worker: int) -> None:
        self._engine = engine
        self._keys = {"queue": queue, "worker": worker}

    @contextmanager
    def holding(self) -> Iterator[None]:
        with self._engine.connect().execution_options(isolation_level="AUTOCOMMIT") as self._connection:
            try:
                self._connection.execute(_LOCK, self._keys)
                yield
            finally:
                self._connection.invalidate()  # or the pool would keep the session, and its lock

    def holders(self) -> set[int]:
        return set(self._connection.scalars(_HOLDERS, self._keys))


class _FileLocks:
    """One file for each worker, in a folder beside the SQLite store."""

    def __init__(self, engine: sa.Engine, queue: int, worker: int) -> None:
        self._store = Path(engine.url.database or "")
        self._prefix = f"{queue}-"
        self._worker = worker

    @contextmanager
    def holding(self) -> Iterator[None]:
        self._folder = subfolder(self._store.parent, f"{self._store.stem}-workers")
        path = self._folder / f"{self._prefix}{self._worker}"
        unnamed = self._folder / f"new-{self._worker}"
        with unnamed.open("w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            unnamed.rename(path)  # only now, or another worker could find it unlocked and remove it
            try:
                yield
            finally:
                path.unlink(missing_ok=True)

    def holders(self) -> set[int]:
        held = filter(_is_held, self._folder.glob(f"{self._prefix}*"))
        return {int(path.name.removeprefix(self._prefix)) for path in held}


def _is_held(path: Path) -> bool:
    """The file of a dead worker is removed."""
    with suppress(FileNotFoundError), path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        path.unlink()
    return False
