"""Finds the user's own toolchain, so that it can be mounted without the home folder around it."""

import asyncio
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from adapters.processes import run_process

SYSTEM_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")
SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32")

_VERSION_MANAGERS = ("pyenv", "rbenv", "nodenv", "goenv", "asdf", "mise")
_SHARED_FOLDERS = (".local", ".cargo", ".config", "go")  # these hold credentials and data beside programs


class HostToolchain(NamedTuple):
    programs: list[Path]
    folders: list[Path]
    path: list[str]


class ToolchainFinder:
    """Caches each program's path for as long as it exists, since asking a version manager takes a tenth of a second."""

    def __init__(self) -> None:
        self._found: dict[str, Path | None] = {}

    async def find(self, programs: Sequence[str]) -> HostToolchain:
        names = [name for name in dict.fromkeys(programs) if name.startswith("/") or "/" not in name]
        cached = {name for name, program in self._found.items() if program and program.exists()}
        new = [name for name in names if name not in cached]
        self._found |= zip(new, await asyncio.gather(*map(_resolve_shim, new)), strict=True)
        found = list(filter(None, map(self._found.get, names)))
        folders = [folder for program in found for folder in _installations(program)]
        own = [str(program.parent) for program in found if str(program.parent) not in SYSTEM_PATH]
        return HostToolchain(found, list(dict.fromkeys(folders)), [*dict.fromkeys(own), *SYSTEM_PATH])


async def _resolve_shim(name: str) -> Path | None:
    found = shutil.which(name)
    if not found or not Path(found).is_absolute():
        return None
    program = Path(found)
    rustup = program.with_name("rustup")
    manager = None
    if program.parent.name == "shims":
        manager = next((each for each in _VERSION_MANAGERS if each in program.parent.parent.name), None)
    elif rustup.exists() and rustup.samefile(program):
        manager = "rustup"
    if manager is None:
        return program
    search = os.pathsep.join([os.environ["PATH"], str(program.parent), str(program.parent.parent / "bin")])
    manager_path = shutil.which(manager, path=search)
    if not manager_path:
        return None
    # Asked from outside the repository, whose version files could name a program to run.
    answer = await run_process([manager_path, "which", program.name], env=os.environ, timeout_ms=30_000)
    return Path(os.fsdecode(answer.stdout).strip()) if answer.code == 0 else None


def _installations(program: Path) -> Iterator[Path]:
    """The program's prefix, and that of each link on the way to the real file, as in a virtual environment.

    The system's folders are left out, since every sandbox has them.
    """
    for _ in range(20):
        prefix = program.parent.parent
        if not _is_system(program):
            yield prefix if program.parent.name == "bin" and _is_installation(prefix) else program
        if (prefix / "pyvenv.cfg").exists() and not program.name.startswith("python"):
            yield from _installations(program.with_name("python"))  # a script, such as one that pipx installed
        if not program.is_symlink():
            return
        program = Path(os.path.normpath(program.parent / program.readlink()))


def _is_installation(prefix: Path) -> bool:
    home = Path.home().resolve()
    real = prefix.resolve()
    if home.is_relative_to(real) or real in [home / name for name in _SHARED_FOLDERS] or (prefix / ".git").exists():
        return False
    return any((prefix / name).is_dir() for name in ("lib", "libexec", "pkg", "dist"))


def _is_system(path: Path) -> bool:
    return str(path).startswith(tuple(f"{folder}/" for folder in SYSTEM_FOLDERS))
