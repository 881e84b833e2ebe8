"""The real Temporal in tests: a launcher that spends less time on the processor, and its log for failure reports."""

import asyncio
import shlex
import subprocess
from contextlib import suppress
from pathlib import Path

from adapters.programs.installer import TEMPORAL, find_program
from tests.support.common import GO_RUNTIME

SHOWN_CHARS = 4000


def server_logs(fixtures):
    """Report sections for the Forge homes among a test's fixtures."""
    homes = {fixtures[name] for name in ("own_home", "shared_home") if name in fixtures}
    if "forge" in fixtures:
        homes.add(fixtures["forge"].home)
    logs = [log for home in homes for log in home.glob("temporal/server.log")]
    return [(str(log), log.read_text(errors="replace")[-SHOWN_CHARS:]) for log in logs]


def write_launcher(folder):
    variables = [f"{name}={value}" for name, value in GO_RUNTIME.items()]
    command = ["/usr/bin/env", *variables, *_under_a_loader(asyncio.run(find_program(TEMPORAL)))]
    folder.mkdir()
    launcher = folder / TEMPORAL.name
    launcher.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    launcher.chmod(0o755)


def _under_a_loader(program):
    """The server hashes its own 600 MB file as it starts. Under glibc's loader it hashes the loader instead."""
    for loader in Path("/").glob("lib*/ld-linux-*.so.*"):
        with suppress(OSError, subprocess.CalledProcessError):  # it is for another processor, or the program is a shim
            subprocess.run([loader, program, "--version"], check=True, capture_output=True)
            return [loader, program]
    return [program]
