"""Installs packages from conda-forge into a folder of their own. None of their code runs meanwhile."""

import asyncio
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from filelock import AsyncFileLock

from adapters.network import network_remedy
from common.text import one_line

CHANNEL = "conda-forge"
INSTALL_SECONDS = 1800


class NotInstalled(Exception):
    def __init__(self, error: Exception) -> None:
        self.cause = one_line(str(error), 300) or "it took too long"
        self.remedy = network_remedy(error) or "Check the network"
        self.has_no_such_version = type(error).__name__ == "SolverError"


def is_installed(prefix: Path) -> bool:
    return (prefix / ".complete").exists()


async def install(prefix: Path, wanted: Sequence[str], constraints: Sequence[str] = ()) -> None:
    """`constraints` bind a package only if another one brings it in."""
    import rattler

    async with AsyncFileLock(f"{prefix}.lock"):
        if is_installed(prefix):
            return
        shutil.rmtree(prefix, ignore_errors=True)
        try:
            async with asyncio.timeout(INSTALL_SECONDS):
                machine = rattler.VirtualPackage.detect()
                records = await rattler.solve([CHANNEL], wanted, constraints=constraints, virtual_packages=machine)
                await rattler.install(records, prefix, execute_link_scripts=False, show_progress=sys.stderr.isatty())
        except Exception as error:  # rattler's errors share no base class
            raise NotInstalled(error) from error
        (prefix / ".complete").touch()
