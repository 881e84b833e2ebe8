"""Gives a cell network access: a listener inside its network namespace, served by a proxy in the worker."""

import asyncio
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import psutil

from adapters.egress.certificates import BUNDLE_VARIABLES
from adapters.egress.indexes import Index, find_indexes, variables_for
from adapters.egress.proxy import Proxy
from adapters.egress.rule import Rule, authority_of
from common.text import decode_output, one_line
from contracts.errors import InfrastructureError
from contracts.ports.sandbox import Egress, Execution, Exit, Mount
from contracts.settings.workbench import SandboxSettings

BUNDLE = "/etc/forge-ca.pem"
PORT = 24817  # below the ephemeral range, and no well-known service's

# Runs inside the namespace, hands the listener to the worker, and lives until the worker hangs up.
_LISTENER_SCRIPT = f"""
import contextlib, fcntl, os, socket, struct, sys
worker = socket.socket(fileno=int(sys.argv[1]))
with socket.socket() as any_socket, contextlib.suppress(PermissionError):  # then it is up already
    fcntl.ioctl(any_socket, 0x8914, struct.pack("16sH22x", b"lo", 1))  # bring the loopback up
listener = socket.create_server(("127.0.0.1", {PORT}), backlog=512)
socket.send_fds(worker, [str(os.getpid()).encode()], [listener.fileno()])
worker.recv(1)
"""


@dataclass(frozen=True)
class EgressRoute:
    """A cell's running proxy, and what a command needs in order to use it."""

    pid: int  # of a process in the cell's network namespace
    env: Mapping[str, str]
    bundle: Mount
    proxy: Proxy

    def with_proxy(self, execution: Execution) -> Execution:
        return replace(execution, env={**self.env, **execution.env}, mounts=[*execution.mounts, self.bundle])

    def with_refusals(self, ended: Exit) -> Exit:
        refused = self.proxy.refused
        self.proxy.refused = []
        return ended._replace(refused=tuple(dict.fromkeys(refused))[:20])


@dataclass(frozen=True)
class EgressRouter:
    settings: SandboxSettings
    own_servers: Callable[[], Collection[tuple[str, int]]]  # Temporal and the store, by host and port

    @asynccontextmanager
    async def open(self, egress: Egress, enter: Sequence[str]) -> AsyncIterator[EgressRoute]:
        """`enter` is the command that runs another in the cell's network namespace."""
        found = {name: await find_indexes(name, self.settings.indexes) for name in egress.ecosystems}
        indexes = [index for each in found.values() for index in each]
        rule = cache(partial(self._rule, egress, indexes))
        proxy = Proxy(lambda: asyncio.to_thread(rule), indexes)
        env = self._variables(egress)
        for name, each in found.items():
            env |= variables_for(name, each)
        with tempfile.NamedTemporaryFile("w", prefix="forge-ca-") as bundle:
            bundle.write(proxy.trusted_certificates())
            bundle.flush()
            async with _listening(enter) as (pid, listener), proxy.serving(listener):
                yield EgressRoute(pid, env, Mount(Path(bundle.name), BUNDLE), proxy)

    def _rule(self, egress: Egress, indexes: Sequence[Index]) -> Rule:
        forbidden = []
        for host, port in self.own_servers():
            with suppress(OSError):
                forbidden += [(str(entry[4][0]), port) for entry in socket.getaddrinfo(host, port)]
        own = [each for addresses in psutil.net_if_addrs().values() for each in addresses]
        return Rule(
            named=[*self.settings.allowed_hosts, *(authority_of(index.url) for index in indexes)],
            public=egress.public,
            own_addresses=[each.address for each in own if each.family in (socket.AF_INET, socket.AF_INET6)],
            forbidden=forbidden,
        )

    def _variables(self, egress: Egress) -> dict[str, str]:
        # Services are on the cell's own loopback, unless the operator means the host's by that name.
        named = {entry.rpartition(":")[0] or entry for entry in self.settings.allowed_hosts}
        loopback = [host for host in ("localhost", "127.0.0.1", "::1") if host not in named]
        direct = "" if egress.public else ",".join(loopback)
        values = {
            "http_proxy": f"http://127.0.0.1:{PORT}",
            "https_proxy": f"http://127.0.0.1:{PORT}",
            "no_proxy": direct,
        }
        return (
            values | {name.upper(): value for name, value in values.items()} | dict.fromkeys(BUNDLE_VARIABLES, BUNDLE)
        )


def nsenter_prefix(pid: int) -> list[str]:
    return [
        shutil.which("nsenter") or "nsenter",
        "--target",
        str(pid),
        "--user",
        "--net",
        "--preserve-credentials",
        "--",
    ]


@asynccontextmanager
async def _listening(enter: Sequence[str]) -> AsyncIterator[tuple[int, socket.socket]]:
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            process = await asyncio.create_subprocess_exec(
                *(*enter, sys.executable, "-I", "-S", "-c", _LISTENER_SCRIPT, str(theirs.fileno())),
                env={name: os.environ[name] for name in ("PATH", "HOME", "XDG_RUNTIME_DIR") if name in os.environ},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        try:
            pid, descriptors, *_ = await asyncio.to_thread(socket.recv_fds, ours, 20, 1)
            if not descriptors:
                _, stderr = await process.communicate()
                cause = one_line(decode_output(stderr), 300)
                raise InfrastructureError(f"The sandbox's network could not be made: {cause}. Run `forge doctor`.")
            yield int(pid), socket.socket(fileno=descriptors[0])
        finally:
            with suppress(OSError):
                ours.shutdown(socket.SHUT_RDWR)
            await process.wait()
