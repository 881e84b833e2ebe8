"""Three workers with homes of their own and a gateway, on real Temporal and PostgreSQL, and the ways to hurt them."""

import asyncio
import os
import signal
import threading
import time
from contextlib import suppress

from adapters.programs.ports import free_port
from adapters.programs.temporal import EmbeddedTemporal
from tests.support.cli import Forge

WORKERS = ("worker-1", "worker-2", "worker-3")
FREEZE_SECONDS = 15  # past the heartbeat's timeout and an effect's lease


class Fleet:
    def __init__(self, folder, wire, postgres):
        self.folder, self.postgres, self.port = folder, postgres, free_port()
        self.temporal = EmbeddedTemporal(folder / "temporal")
        address = asyncio.run(self.temporal.connect())[1].address
        self.forge = Forge(folder / "operator", folder, wire)
        self.forge.env["DATABASE"] = f"{postgres.url}/postgres"
        self.forge.configure(temporal={"address": address}, memory={"database_url_env": "DATABASE"})
        self.processes, self.frozen, self.kept_down = {}, {}, None
        self.once_frozen = set()

    def start(self, name):
        """Each worker has a model key of its own, so the model's endpoint can tell who is asking."""
        command = ("gateway", "--port", self.port) if name == "gateway" else ("worker",)
        self.processes[name] = process = self.forge.start(
            *command, FORGE_HOME=str(self.folder / name), MODEL_KEY=f"key-of-{name}"
        )

        def keep_its_log():
            with (self.folder / f"{name}.log").open("a", buffering=1) as log:
                log.writelines(process.stderr)

        threading.Thread(target=keep_its_log, daemon=True).start()

    def supervise(self):
        """As a service manager would."""
        for name, until in list(self.frozen.items()):
            if time.monotonic() > until:
                self._signal(name, signal.SIGCONT)
                del self.frozen[name]
        for name in (*WORKERS, "gateway"):
            if name != self.kept_down and (name not in self.processes or self.processes[name].poll() is not None):
                self.start(name)

    def kill(self, name):
        self._signal(name, signal.SIGKILL)
        self.frozen.pop(name, None)

    def freeze(self, name):
        self._signal(name, signal.SIGSTOP)
        self.once_frozen.add(name)
        self.frozen[name] = time.monotonic() + FREEZE_SECONDS

    def restart_postgres(self):
        self.postgres.crash()
        self.postgres.start()

    def restart_temporal(self):
        server = self.temporal.find().process
        server.kill()
        server.wait()
        asyncio.run(self.temporal.connect())

    def close(self):
        for name in self.processes:
            self.kill(name)
        asyncio.run(self.temporal.stop())

    def _signal(self, name, number):
        with suppress(ProcessLookupError):
            os.kill(self.processes[name].pid, number)
