"""A program comes from PATH, else from conda-forge at a pinned version, into the user's cache."""

import asyncio
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

from filelock import AsyncFileLock

from adapters.home import cache_folder
from adapters.network import network_remedy
from common.text import one_line
from contracts.errors import InfrastructureError

CHANNEL = "conda-forge"
INSTALL_SECONDS = 1800


class Program(NamedTuple):
    name: str
    package: str
    version: str
    megabytes: int
    build: str = "*"


TEMPORAL = Program("temporal", "temporalio-cli", "1.7.0", 48)
BUBBLEWRAP = Program("bwrap", "bubblewrap", "0.11.1", 2)
LLAMA_SERVER = Program("llama-server", "llama.cpp", "9222", 205, "cpu*" if sys.platform == "linux" else "*")


def installed(program: Program) -> Path | None:
    if (on_path := shutil.which(program.name)) and Path(on_path).is_absolute():
        return Path(on_path)
    prefix = _prefix(program)
    return prefix / "bin" / program.name if (prefix / ".complete").exists() else None


async def find_program(program: Program) -> Path:
    if found := installed(program):
        return found
    prefix = _prefix(program)
    async with AsyncFileLock(f"{prefix}.lock"):
        if not installed(program):
            await _install(program, prefix)
    return prefix / "bin" / program.name


def _prefix(program: Program) -> Path:
    return cache_folder("programs") / f"{program.package}-{program.version}"


async def _install(program: Program, prefix: Path) -> None:
    from rattler import VirtualPackage, install, solve

    print(f"Installing {program.package} {program.version} from {CHANNEL} into {prefix}", file=sys.stderr)
    shutil.rmtree(prefix, ignore_errors=True)
    try:
        async with asyncio.timeout(INSTALL_SECONDS):
            wanted = f"{program.package} =={program.version} {program.build}"
            records = await solve([CHANNEL], [wanted], virtual_packages=VirtualPackage.detect())
            await install(records, prefix, execute_link_scripts=False, show_progress=sys.stderr.isatty())
    except Exception as error:  # rattler's errors share no base class
        first_remedy = network_remedy(error) or "Check the network"
        remedy = f"{first_remedy}, or install `{program.name}` yourself and put it on PATH."
        cause = one_line(str(error), 300) or "it took too long"
        raise InfrastructureError(f"{program.package} could not be installed: {cause}. {remedy}") from error
    (prefix / ".complete").touch()
