"""A launcher for the real Temporal that spends less time on the processor. The tests start it some thirty times."""

import asyncio
import shlex
import subprocess
from contextlib import suppress
from pathlib import Path

from adapters.programs.installer import TEMPORAL, find_program
from tests.support.common import GO_RUNTIME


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
