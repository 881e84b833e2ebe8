"""Embedded Temporal: one dev server for each Forge home, on a file, on loopback, shared by every command."""

import asyncio
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil
from filelock import AsyncFileLock
from temporalio.client import Client
from temporalio.service import RPCError

from adapters.home import subfolder
from adapters.programs import temporal_client
from adapters.programs.installer import TEMPORAL, find_program, locks_on
from adapters.programs.ports import reserve_port
from common.text import decode_output
from contracts.errors import InfrastructureError
from contracts.run import SEARCH_ATTRIBUTES

START_SECONDS = 60
STOP_SECONDS = 10


class Server(NamedTuple):
    process: psutil.Process
    port: int
    ui_port: int

    @property
    def address(self) -> str:
        return f"127.0.0.1:{self.port}"

    @property
    def ui(self) -> str:
        return f"http://127.0.0.1:{self.ui_port}"


class EmbeddedTemporal:
    def __init__(self, home: Path) -> None:
        self._folder = subfolder(home, "temporal")
        self._database = str(self._folder / "temporal.db")

    def find(self) -> Server | None:
        """By its arguments, not by a pid file, which a crash could leave missing or wrong."""
        for process in psutil.process_iter():
            with suppress(psutil.Error, ValueError, IndexError):
                arguments = process.cmdline()
                if self._database in arguments and "start-dev" in arguments:
                    ports = (int(arguments[arguments.index(flag) + 1]) for flag in ("--port", "--ui-port"))
                    return Server(process, *ports)
        return None

    def ports(self) -> list[int]:
        """All that it listens on: its internal services have ports of their own."""
        server = self.find()
        with suppress(psutil.Error):
            if server:
                return [
                    each.laddr.port for each in server.process.net_connections() if each.status == psutil.CONN_LISTEN
                ]
        return [server.port, server.ui_port] if server else []

    async def connect(self) -> tuple[Client, Server]:
        async with AsyncFileLock(self._folder / "lock"):
            for _ in range(3):  # a server that is found may be about to end, or may have stopped answering
                server = self.find() or await self._start()
                if client := await _when_ready(server):
                    return client, server
        log = self._folder / "server.log"
        ending = decode_output(log.read_bytes()[-1000:]) if log.exists() else ""
        raise InfrastructureError(f"Temporal did not start. Run `forge down` and try again. {log} ends:\n{ending}")

    async def stop(self) -> bool:
        async with AsyncFileLock(self._folder / "lock"):
            server = self.find()
            if server:
                await stop_process(server.process)
        return server is not None

    async def _start(self) -> Server:
        program = await find_program(TEMPORAL)
        port, ui_port = self._choose_ports()
        argv = [str(program), "server", "start-dev", "--db-filename", self._database, "--log-level", "error"]
        argv += ["--ip", "127.0.0.1", "--port", str(port), "--ui-port", str(ui_port)]
        argv += [f"--search-attribute={name}=Keyword" for name in SEARCH_ATTRIBUTES]
        with (self._folder / "server.log").open("wb") as log:
            process = psutil.Popen(
                argv,
                env={"HOME": str(self._folder)},  # it outlives this command, so it inherits no secret
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                pass_fds=locks_on(TEMPORAL),
            )
        return Server(process, port, ui_port)

    def _choose_ports(self) -> tuple[int, int]:
        """The same as last time if they are free, so that clients which outlived the server find it again."""
        remembered = self._folder / "ports"
        before = [int(word) for word in remembered.read_text().split() if word.isdigit()] if remembered.exists() else []
        port, ui_port = map(reserve_port, before if len(before) == 2 else (0, 0))
        remembered.write_text(f"{port} {ui_port}")
        return port, ui_port


async def stop_process(process: psutil.Process) -> None:
    with suppress(psutil.NoSuchProcess):
        for signal in (process.terminate, process.kill):
            deadline = time.monotonic() + STOP_SECONDS
            signal()
            while is_alive(process) and time.monotonic() < deadline:
                await asyncio.sleep(0.05)


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def _when_ready(server: Server) -> Client | None:
    deadline = time.monotonic() + START_SECONDS
    while is_alive(server.process) and time.monotonic() < deadline:
        try:
            return await temporal_client.connect(server.address, "default")
        except (RuntimeError, RPCError, TimeoutError):
            await asyncio.sleep(0.05)
    await stop_process(server.process)
    return None
