"""Embedded Temporal: one dev server for each Forge home, on a file, on loopback, shared by every command."""

import asyncio
import os
import subprocess
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import psutil
from filelock import AsyncFileLock
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.service import RPCError, TLSConfig

from adapters.home import subfolder
from adapters.programs.installer import TEMPORAL, find_program
from adapters.programs.ports import free_port
from common.text import decode_output, one_line
from contracts.errors import InfrastructureError
from contracts.run import SEARCH_ATTRIBUTES
from contracts.settings.deployment import TemporalSettings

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
            for _ in range(3):  # another program may take a port between our choosing and the server's binding it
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
        program, remembered = await find_program(TEMPORAL), self._folder / "ports"
        # The same ports as last time, so that clients which outlived the server find it again.
        before = [int(word) for word in remembered.read_text().split() if word.isdigit()] if remembered.exists() else []
        port, ui_port = map(free_port, before if len(before) == 2 else (0, 0))
        remembered.write_text(f"{port} {ui_port}")
        arguments = [
            "--db-filename",
            self._database,
            "--ip",
            "127.0.0.1",
            "--port",
            str(port),
            "--ui-port",
            str(ui_port),
        ]
        with (self._folder / "server.log").open("wb") as log:
            process = psutil.Popen(
                [
                    str(program),
                    "server",
                    "start-dev",
                    *arguments,
                    *(f"--search-attribute={name}=Keyword" for name in SEARCH_ATTRIBUTES),
                    "--log-level",
                    "error",
                ],
                env={"HOME": str(self._folder)},  # it outlives this command, so it inherits no secret
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        return Server(process, port, ui_port)


async def connect_to_cluster(settings: TemporalSettings) -> Client:
    try:
        return await _connect(settings.address or "", settings.namespace, _tls(settings), _api_key(settings))
    except (RuntimeError, RPCError, ValueError, TimeoutError) as error:
        cause = one_line(str(error), 200) or "no answer"
        remedy = (
            "Check temporal.address, its namespace and its TLS settings, or remove them to use the embedded server."
        )
        raise InfrastructureError(f"Temporal at {settings.address} cannot be used: {cause}. {remedy}") from error


def _tls(settings: TemporalSettings) -> TLSConfig | bool:
    def read(path: str | None) -> bytes | None:
        try:
            return Path(path).read_bytes() if path else None
        except OSError as error:
            raise InfrastructureError(
                f"{path} cannot be read: {error.strerror}. Correct it under [temporal]."
            ) from None

    return settings.is_secure and TLSConfig(
        server_root_ca_cert=read(settings.tls_ca_file),
        client_cert=read(settings.tls_cert_file),
        client_private_key=read(settings.tls_key_file),
        domain=settings.tls_server_name,
    )


def _api_key(settings: TemporalSettings) -> str | None:
    key = os.environ.get(settings.api_key_env or "", "").strip()
    if settings.api_key_env and not key:
        raise InfrastructureError(f"{settings.api_key_env} is not set. Export Temporal's API key in it.")
    return key or None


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


@cache
def _quiet_runtime() -> Runtime:
    """The SDK's core would print a warning for each poll that a restarting server drops."""
    return Runtime(telemetry=TelemetryConfig(logging=None), worker_heartbeat_interval=None)


async def _connect(address: str, namespace: str, tls: TLSConfig | bool = False, api_key: str | None = None) -> Client:
    async with asyncio.timeout(10):
        client = await Client.connect(
            address,
            namespace=namespace,
            data_converter=pydantic_data_converter,
            runtime=_quiet_runtime(),
            tls=tls,
            api_key=api_key,
        )
        await client.workflow_service.describe_namespace(DescribeNamespaceRequest(namespace=namespace))
    return client


async def _when_ready(server: Server) -> Client | None:
    deadline = time.monotonic() + START_SECONDS
    while is_alive(server.process) and time.monotonic() < deadline:
        try:
            return await _connect(server.address, "default")
        except (RuntimeError, RPCError, TimeoutError):
            await asyncio.sleep(0.05)
    await stop_process(server.process)
    return None
