"""Gives a cell network access: a listener inside its network namespace, served by a proxy in the worker.

The worker holds that listener itself where it can enter the namespace. Elsewhere a forwarder holds it.
"""

import asyncio
import os
import shutil
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import psutil

from adapters.egress.forwarder_client import Forwarder, forwarding
from adapters.egress.indexes import Index, find_indexes, variables_for
from adapters.egress.lookups import refusing
from adapters.egress.proxy import Proxy
from adapters.egress.rule import Rule, authority_of
from adapters.network import BUNDLE_VARIABLES
from common.text import decode_output, one_line
from contracts.errors import InfrastructureError
from contracts.ports.agent.model_proxy import PROXY_PORT, ModelServer
from contracts.ports.sandbox import Egress
from contracts.settings.workbench import SandboxSettings

BUNDLE = "/etc/forge-ca.pem"
MAX_REFUSALS = 200  # noted between two commands

# Runs inside the namespace, hands its sockets to the worker, and lives until the worker hangs up.
# Every cell waits for it, and importing `socket` and `os` would more than double its time.
_LISTENER_SCRIPT = f"""
import _socket as socket, fcntl, posix, struct, sys
worker = socket.socket(fileno=int(sys.argv[1]))
listener = socket.socket()
name_server = socket.socket(type=socket.SOCK_DGRAM)
try:
    fcntl.ioctl(listener, 0x8914, struct.pack("16sH22x", b"lo", 1))  # bring the loopback up
except PermissionError:
    pass  # it is up already
listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
listener.bind(("127.0.0.1", {PROXY_PORT}))
listener.listen(512)
try:
    name_server.bind(("127.0.0.1", 53))
except PermissionError:
    pass  # look-ups fail all the same, unnoted
descriptors = struct.pack("2i", listener.fileno(), name_server.fileno())
worker.sendmsg([str(posix.getpid()).encode()], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, descriptors)])
worker.recv(1)
"""


@dataclass(frozen=True)
class EgressRoute:
    """A cell's running proxy, and what a command needs in order to use it."""

    pid: int  # of a process in the cell's network namespace, on the machine that runs the cell
    env: Mapping[str, str]
    proxy: Proxy

    @contextmanager
    def serving_model(self, server: ModelServer) -> Iterator[None]:
        self.proxy.model_server = server
        try:
            yield
        finally:
            self.proxy.model_server = None

    def take_refusals(self) -> tuple[str, ...]:
        """The hosts that were refused since the last call."""
        refused = self.proxy.refused
        self.proxy.refused = []
        return tuple(dict.fromkeys(refused))[:20]

    def take_unreachable(self) -> tuple[str, ...]:
        """The hosts that were allowed but could not be reached since the last call."""
        unreachable = sorted(self.proxy.unreachable)
        self.proxy.unreachable.clear()
        return tuple(unreachable[:20])


# With nothing to reach, an installer uses its cache or fails at once.
_OFFLINE = {"UV_OFFLINE": "1", "PIP_RETRIES": "0", "npm_config_fetch_retries": "0"}


@dataclass(frozen=True)
class EgressRouter:
    settings: SandboxSettings
    own_servers: Callable[[], Collection[tuple[str, int]]]  # Temporal and the store, by host and port

    @asynccontextmanager
    async def open(self, egress: Egress, enter: Sequence[str], bundle: Path | None) -> AsyncIterator[EgressRoute]:
        """`enter` runs another command in the cell's network namespace. `bundle` is the file mounted at BUNDLE."""
        proxy, env, note_lookup = await self._prepare(egress, bundle)
        async with _listening(enter) as (pid, listener, name_server), proxy.serving(listener):
            with name_server, refusing(name_server, note_lookup):
                yield EgressRoute(pid, env, proxy)

    @asynccontextmanager
    async def open_forwarded(
        self, egress: Egress, forwarder: Forwarder, bundle: Path | None
    ) -> AsyncIterator[EgressRoute]:
        """`forwarder` runs in the cell's network namespace."""
        proxy, env, note_lookup = await self._prepare(egress, bundle)
        async with forwarding(forwarder.link, proxy, note_lookup):
            yield EgressRoute(forwarder.pid, env, proxy)

    async def _prepare(
        self, egress: Egress, bundle: Path | None
    ) -> tuple[Proxy, dict[str, str], Callable[[str], None]]:
        """The proxy, the variables that point commands at it, and what notes a name that was looked up."""
        found = {name: await find_indexes(name, self.settings.indexes) for name in egress.ecosystems}
        indexes = [index for each in found.values() for index in each]
        rule = cache(partial(self._rule, egress, indexes))
        proxy = Proxy(lambda: asyncio.to_thread(rule), indexes)
        # Proxy variables change how many programs and their tests behave, so they are set only where they help.
        reaches_out = egress.public or bool(indexes or self.settings.allowed_hosts)
        env = self._variables(egress) if reaches_out else dict(_OFFLINE)
        for name, each in found.items():
            env |= variables_for(name, each)
        if bundle:
            bundle.write_text(proxy.trusted_certificates())

        def note_lookup(name: str) -> None:
            if not reaches_out and len(proxy.refused) < MAX_REFUSALS:
                proxy.refused.append(name)

        return proxy, env, note_lookup

    def public_rule(self) -> Rule:
        """What a tool with `network` may reach."""
        return self._rule(Egress(public=True), ())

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
        direct = "" if egress.public or egress.ecosystems else ",".join(loopback)
        values = {
            "http_proxy": f"http://127.0.0.1:{PROXY_PORT}",
            "https_proxy": f"http://127.0.0.1:{PROXY_PORT}",
            "no_proxy": direct,
        }
        values |= {name.upper(): value for name, value in values.items()}
        # Java and Yarn read none of those.
        java = [f"-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={PROXY_PORT}" for scheme in ("http", "https")]
        values["JAVA_TOOL_OPTIONS"] = " ".join([*java, "-Daether.connector.http.useSystemProperties=true"])
        values |= dict.fromkeys(("YARN_HTTP_PROXY", "YARN_HTTPS_PROXY"), values["https_proxy"])
        return values | dict.fromkeys(BUNDLE_VARIABLES, BUNDLE)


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
async def _listening(enter: Sequence[str]) -> AsyncIterator[tuple[int, socket.socket, socket.socket]]:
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
            pid, descriptors, *_ = await asyncio.to_thread(socket.recv_fds, ours, 20, 2)
            if not descriptors:
                _, stderr = await process.communicate()
                cause = one_line(decode_output(stderr), 300)
                raise InfrastructureError(f"The sandbox's network could not be made: {cause}. Run `forge doctor`.")
            yield int(pid), socket.socket(fileno=descriptors[0]), socket.socket(fileno=descriptors[1])
        finally:
            with suppress(OSError):
                ours.shutdown(socket.SHUT_RDWR)
            await process.wait()
