"""Measures a cell against `sandbox.limits`, from outside it.

Few machines let an ordinary user make a cgroup or a disk quota, so the worker looks ten times a second instead.
"""

import asyncio
import mmap
import os
import platform
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from contracts.settings.workbench import SandboxLimits

INTERVAL_SECONDS = 0.1
MEGABYTE = 1 << 20

_CLOCK_TICK_SECONDS = 0.02  # file times come from a coarser clock than time.time()


def process_backstop(limits: SandboxLimits) -> int | None:
    """A value for RLIMIT_NPROC, which stops a fork bomb between two looks.

    Before Linux 5.14 that limit counts the user's processes outside the cell too, so none is set there.
    """
    version = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))
    return 2 * limits.processes if platform.system() == "Linux" and version >= (5, 14) else None


class _Process(NamedTuple):
    folder: Path
    threads: int
    resident_bytes: int


class ProcessLimits:
    def __init__(self, limits: SandboxLimits, proc: Path) -> None:
        """`proc` is the cell's own /proc, which lists only its processes."""
        self._limits = limits
        self._proc = proc

    async def breach(self) -> str | None:
        limits = self._limits
        processes = self._processes()
        if sum(each.threads for each in processes) >= limits.processes:
            return f"{limits.processes:,} processes and threads (sandbox.limits.processes)"
        max_bytes = limits.memory_mb * MEGABYTE
        # Resident sizes are quick to read, but they count a shared page once for each process.
        may_exceed = sum(each.resident_bytes for each in processes) > max_bytes
        if may_exceed and await asyncio.to_thread(sum, map(_proportional_bytes, processes)) > max_bytes:
            return f"{limits.memory_mb:,} MB of memory (sandbox.limits.memory_mb)"
        return None

    def _processes(self) -> list[_Process]:
        found = []
        with suppress(OSError):
            folders = [folder for folder in self._proc.iterdir() if folder.name.isdigit()]
            for folder in folders:
                with suppress(OSError, IndexError):  # it has just ended
                    fields = (folder / "stat").read_bytes().rpartition(b")")[2].split()
                    found.append(_Process(folder, int(fields[17]), int(fields[21]) * mmap.PAGESIZE))
        return found


def _proportional_bytes(process: _Process) -> int:
    try:
        kilobytes = re.search(rb"^Pss: +(\d+)", (process.folder / "smaps_rollup").read_bytes(), re.MULTILINE)
    except PermissionError:
        return process.resident_bytes
    except OSError:
        return 0
    return int(kilobytes[1]) * 1024 if kilobytes else 0


class DiskLimit:
    """Walks the folder only when its file system has lost enough free space for the limit to be passed."""

    def __init__(self, limits: SandboxLimits, folder: Path, since: float) -> None:
        self._limit_mb = limits.disk_mb
        self._folder = folder
        self._since = since - _CLOCK_TICK_SECONDS
        self._free_bytes = self._free()
        self._measured = self._growth() if (folder / "over-limit").exists() else 0
        self._at_most = self._measured

    async def breach(self) -> str | None:
        """A folder that is over the limit may stay so or shrink, so that a command can delete files."""
        free_bytes = self._free()
        self._at_most += max(0, self._free_bytes - free_bytes)
        self._free_bytes = free_bytes
        allowed = max(self._limit_mb * MEGABYTE, self._measured + MEGABYTE)
        if self._at_most <= allowed:
            return None
        self._measured = await asyncio.to_thread(self._growth)
        self._at_most = self._measured
        if self._measured <= allowed:
            return None
        (self._folder / "over-limit").touch()  # so that the next cell on this folder starts from its real size
        return f"{self._limit_mb:,} MB of new files (sandbox.limits.disk_mb)"

    def _free(self) -> int:
        status = os.statvfs(self._folder)
        return status.f_bfree * status.f_frsize

    def _growth(self) -> int:
        sizes = {}  # by inode, so that hard links count once
        for _, _, names, parent in os.fwalk(self._folder):
            for name in names:
                with suppress(OSError):
                    status = os.stat(name, dir_fd=parent, follow_symlinks=False)
                    if status.st_ctime >= self._since:
                        sizes[status.st_ino] = status.st_blocks * 512
        return sum(sizes.values())
