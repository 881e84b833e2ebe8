"""Workers with homes of their own and a gateway, on real Temporal and PostgreSQL, each behind its own network links."""

import asyncio
import signal
import threading
import time
from contextlib import suppress
from types import SimpleNamespace
from urllib.parse import urlsplit

import psutil

from adapters.programs.ports import reserve_port
from adapters.programs.temporal import EmbeddedTemporal
from tests.chaos.machines import Clock, Disk
from tests.chaos.network import key_of
from tests.support.cli import Forge

RESTART_SECONDS = 1  # a service manager's pause before it starts a process again


class Node:
    """One process of the fleet, with its machine."""

    def __init__(self, name, folder, arguments, model_url):
        self.name = name
        self.home = folder / name / "home"
        self.home.mkdir(parents=True)
        self.disk = Disk(self.home)
        self.clock = Clock(folder / name / "clock")
        self.forge = Forge(self.home, folder / name, SimpleNamespace(url=model_url))
        self.forge.env |= {"MODEL_KEY": key_of(name), "WORK_TOKEN": key_of(name), **self.clock.variables}
        self.log = folder / f"{name}.log"
        self.process = None
        self.orphans = []  # all that it had started, each time that it was killed
        self.own_exits = []  # the last line that it printed, each time
        self._arguments = arguments
        self._due_at = 0

    def supervise(self):
        if self.process and self.process.poll() is not None:
            self.own_exits.append(self.process.stderr.tail().strip().rpartition("\n")[2][:200])
            self._forget_process()
        if not self.process and time.monotonic() > self._due_at:
            self.process = self.forge.start(*self._arguments)
            threading.Thread(target=self._keep_log, args=(self.process,), daemon=True).start()

    def is_at_work(self):
        return bool(self.process and any(self.home.glob(f"workspaces/{self.process.pid}-*")))

    def descendants(self):
        with suppress(psutil.Error):
            return psutil.Process(self.process.pid).children(recursive=True) if self.process else []
        return []

    def signal(self, number):
        if self.process:
            with suppress(ProcessLookupError):
                self.process.send_signal(number)

    def kill(self):
        """Only the process itself, as the kernel does when it is out of memory."""
        self.orphans += self.descendants()
        self.signal(signal.SIGKILL)
        self._forget_process()

    def stop(self, seconds):
        self.signal(signal.SIGTERM)
        assert self.process.exits_within(seconds), self.process.report()
        self._forget_process()

    def _forget_process(self):
        self.process = None
        self._due_at = time.monotonic() + RESTART_SECONDS

    def _keep_log(self, process):
        with self.log.open("a", buffering=1) as log:
            log.writelines(process.stderr)


class Fleet:
    def __init__(self, folder, workers, network, model_url, postgres):
        self.postgres = postgres
        self.port = reserve_port()
        model_url = f"http://127.0.0.1:{network.link('the model', urlsplit(model_url).port)}/v1"
        self.workers = [Node(f"worker-{number + 1}", folder, ["worker"], model_url) for number in range(workers)]
        self.gateway = Node("gateway", folder, ["gateway", "--port", self.port], model_url)
        self.nodes = [*self.workers, self.gateway]
        self._temporal = EmbeddedTemporal(folder / "temporal")
        temporal_port = asyncio.run(self._temporal.connect())[1].port
        for node in self.nodes:
            store = network.link("PostgreSQL", urlsplit(postgres.url).port, node.name)
            temporal = network.link("Temporal", temporal_port, node.name)
            node.forge.env["DATABASE"] = f"postgresql://forge@127.0.0.1:{store}/postgres"
            node.forge.configure(temporal={"address": f"127.0.0.1:{temporal}"}, memory={"database_url_env": "DATABASE"})

    def configure(self, **settings):
        for node in self.nodes:
            node.forge.configure(**settings)

    def supervise(self):
        for node in self.nodes:
            node.supervise()

    def restart_postgres(self):
        self.postgres.crash()
        self.postgres.start()

    def restart_temporal(self):
        server = self._temporal.find().process
        server.kill()
        server.wait()
        asyncio.run(self._temporal.connect())

    def close(self):
        for node in self.nodes:
            node.forge.close()
        asyncio.run(self._temporal.stop())
