"""A file lock that says which process is a run's worker. The operating system releases it when that process dies."""

import os
from contextlib import suppress
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from adapters.home import subfolder
from contracts.run import RunSpec
from contracts.values import digest_of


class WorkerLock:
    def __init__(self, home: Path, name: str) -> None:
        self._pid_file = subfolder(home, "workers") / f"{name}.pid"
        self._lock = FileLock(self._pid_file.with_suffix(".lock"))

    @classmethod
    def of_queue(cls, home: Path, task_queue: str) -> "WorkerLock":
        return cls(home, digest_of(task_queue)[:32])

    @classmethod
    def of_run(cls, home: Path, spec: RunSpec) -> "WorkerLock":
        return cls(home, spec.run_id) if spec.mode == "local" else cls.of_queue(home, spec.task_queue)

    def take(self) -> bool:
        try:
            self._lock.acquire(timeout=0)
        except Timeout:
            return False
        self._pid_file.write_text(str(os.getpid()))
        return True

    def release(self) -> None:
        self._pid_file.unlink(missing_ok=True)
        self._lock.release()

    def holder(self) -> int | None:
        """The id of the process that holds the lock, if it is alive."""
        try:
            pid = int(self._pid_file.read_text())
            with self._lock.acquire(timeout=0):
                return None
        except Timeout:
            return pid
        except (FileNotFoundError, ValueError):
            return None

    def suspension(self) -> str | None:
        """Returns advice if the holder is suspended, as after Ctrl-Z. It then keeps the lock but does no work."""
        with suppress(psutil.Error):
            pid = self.holder()
            if pid and psutil.Process(pid).status() == psutil.STATUS_STOPPED:
                return (
                    f"This run's worker, process {pid}, is suspended. Wake it (`fg`, or `kill -CONT {pid}`) or end it."
                )
        return None


def worker_pids(home: Path) -> list[int]:
    locks = (WorkerLock(home, path.stem) for path in subfolder(home, "workers").glob("*.pid"))
    holders = {lock.holder() for lock in locks}
    return sorted(pid for pid in holders if pid)
