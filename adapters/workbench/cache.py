"""Setup's output, kept between runs.

An entry is written once, by a setup that saw only the tree its key names, and is only ever copied out. So no
run can poison another's. A moved base runs setup again, starting from an ancestor's downloads.
"""

import asyncio
import os
import shutil
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from filelock import AsyncFileLock, FileLock, Timeout

from adapters.dependency_files import is_dependency_file
from adapters.git import files
from adapters.git.mirror import Mirror
from adapters.git.workspace import GitWorkspace
from adapters.home import subfolder
from adapters.processes import run_process
from common.text import decode_output, one_line
from contracts.errors import InfrastructureError
from contracts.run import Repository
from contracts.values import Value, digest_of

ENTRIES_KEPT = 6  # for each repository


class SetupOutput(Value):
    version: Literal[1] = 1
    paths: tuple[str, ...]  # what setup added to the workspace
    refused: tuple[str, ...]


@dataclass(frozen=True)
class CacheEntry:
    folder: Path

    @property
    def output(self) -> SetupOutput | None:
        try:
            return SetupOutput.model_validate_json((self.folder / "output.json").read_bytes())
        except (OSError, ValueError):
            return None

    async def take_from(self, workspace: GitWorkspace, output: SetupOutput) -> None:
        await asyncio.to_thread(files.remove, self.folder)
        tree = subfolder(self.folder, "tree")
        updates = subfolder(self.folder, "updates")
        for path in output.paths:
            (tree / path).parent.mkdir(parents=True, exist_ok=True)
            (workspace.root / path).rename(tree / path)
        workspace.home.rename(self.folder / "home")
        for path in filter(is_dependency_file, await workspace.files()):
            if status := files.status_of(workspace.root, path):
                files.write(updates, path, files.read(workspace.root, path, status))
        (self.folder / "output.json").write_text(output.model_dump_json())

    async def copy_into(self, workspace: GitWorkspace, *, updates: bool) -> None:
        """Copies setup's output into the workspace and, with `updates`, the lock files as setup left them."""
        await self.copy_home(workspace)
        for path in self.output.paths if self.output else ():
            target = await asyncio.to_thread(files.clear, workspace.root, path)
            await _copy(self.folder / "tree" / path, target)
        for source in (self.folder / "updates").rglob("*") if updates else ():
            path = source.relative_to(self.folder / "updates").as_posix()
            if status := files.status_of(self.folder / "updates", path):
                files.write(workspace.root, path, files.read(self.folder / "updates", path, status))
        os.utime(self.folder)

    async def copy_home(self, workspace: GitWorkspace) -> None:
        await asyncio.to_thread(files.remove, workspace.home)
        await _copy(self.folder / "home", workspace.home)


class SetupCache:
    def __init__(self, home: Path, repository: Repository) -> None:
        self._folder = home / "setups" / digest_of(repository.location)[:24]
        self._base = repository.base

    @asynccontextmanager
    async def holding(self, recipe: str, snapshot: str | None) -> AsyncIterator[CacheEntry]:
        folder = subfolder(self._folder.parent, self._folder.name) / f"{recipe[:24]}-{self._base}-{snapshot or 'base'}"
        async with AsyncFileLock(f"{folder}.lock"):
            yield CacheEntry(folder)
        await asyncio.to_thread(self._prune)

    async def warm_up(self, workspace: GitWorkspace, entry: CacheEntry, mirror: Mirror) -> None:
        """Copies in the downloads of an ancestor commit. Only ancestors are trusted, as part of the base's history."""
        for folder in self._newest_first(f"{entry.folder.name.partition('-')[0]}-*-base"):
            commit = folder.name.split("-")[1]
            if await mirror.git.ask("merge-base", "--is-ancestor", commit, self._base) is not None:
                with suppress(Timeout), FileLock(f"{folder}.lock", timeout=0):
                    if CacheEntry(folder).output:
                        await CacheEntry(folder).copy_home(workspace)
                        return

    def _prune(self) -> None:
        for folder in self._newest_first("*")[ENTRIES_KEPT:]:
            with suppress(Timeout), FileLock(f"{folder}.lock", timeout=0):
                (folder / "output.json").unlink(missing_ok=True)
                files.remove(folder)

    def _newest_first(self, pattern: str) -> list[Path]:
        used = {}
        for path in self._folder.glob(pattern):
            with suppress(FileNotFoundError):
                used[path] = path.stat().st_mtime
        return sorted(filter(Path.is_dir, used), key=lambda path: -used[path])


async def _copy(source: Path, target: Path) -> None:
    """`cp` shares blocks where the file system can, and follows no link."""
    options = ["-a", "--reflink=auto"] if sys.platform == "linux" else ["-a"]
    finished = await run_process(
        [shutil.which("cp") or "cp", *options, str(source), str(target)], env={}, timeout_ms=3_600_000
    )
    if finished.code != 0:
        cause = one_line(decode_output(finished.stderr), 300)
        raise InfrastructureError(f"Setup's output could not be copied: {cause}. Check the free space, then resume.")
