"""The `forge` command, run as a user runs it."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress

import tomlkit

from tests.support.common import KEY, merged, wire_settings
from tests.support.process import Process
from tests.support.zygote import Forked

COMMAND = (sys.executable, "-P", "-m", "forge")


class Forge:
    """With no `command`, each process is forked from one that has done the imports."""

    def __init__(self, home, folder, wire, command=None):
        self.home, self.folder, self.command = home, folder, command
        self.settings_file = folder / "settings.toml"
        self.table, self.started = wire_settings(wire), []
        inherited = {name: value for name, value in os.environ.items() if not name.endswith(("_API_KEY", "_BASE_URL"))}
        self.env = inherited | {
            "FORGE_HOME": str(home),
            "FORGE_SETTINGS": str(self.settings_file),
            "XDG_CONFIG_HOME": str(folder / "config"),
            "MODEL_KEY": KEY,
        }
        self.sign_in = None  # the console's link, once stories.start_up has read it
        self.configure()

    def configure(self, **overrides):
        self.table = merged(self.table, overrides)
        self.settings_file.write_text(tomlkit.dumps(self.table))

    def start(self, *arguments, cwd=None, **env):
        arguments = list(map(str, arguments))
        child = self._spawn(arguments, cwd or self.folder, merged(self.env, env))
        process = Process(child, arguments)
        self.started.append(process)
        return process

    def _spawn(self, arguments, cwd, env):
        if self.command is None:
            return Forked(arguments, cwd, env)
        return subprocess.Popen(
            [*self.command, *arguments],
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def __call__(self, *arguments, expect=0, timeout=200, **options):
        return self.finish(self.start(*arguments, **options), expect, timeout)

    def finish(self, process, expect=0, timeout=200):
        stdout, stderr = process.communicate(timeout=timeout)
        assert process.returncode == expect, process.report()
        assert "Traceback" not in stderr, stderr
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def begin_run(self, repo, *options, goal="Fix add"):
        process = self.start("run", goal, "--repo", repo, *options)
        line = process.stdout.readline()
        assert line.startswith("Run created: "), process.report()
        return process, line.split()[-1]

    def kill(self, process):
        with suppress(ProcessLookupError):
            os.kill(process.pid, signal.SIGKILL)  # it may not have a group of its own yet
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()

    def close(self):
        for process in self.started:
            if process.poll() is None:
                self.kill(process)
