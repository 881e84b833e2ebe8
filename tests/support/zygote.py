"""Starting `forge` without paying for its imports each time: a server imports them once, and forks for each command."""

import multiprocessing
import os
import signal
import sys
import threading
from multiprocessing.reduction import DupFd
from subprocess import TimeoutExpired

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        __name__,
        "forge.cli",
        "forge.operating",
        "forge.serving",
        "forge.gateway.server",
        "workflows.ticket",
        "temporalio.worker",
        "httpx2",
        "httpx",
        "alembic.command",
        "jinja2",
        "markdown_it",
    ]
)


def _become_forge(arguments, cwd, env, outputs):
    from forge.__main__ import main

    os.setsid()
    signal.signal(
        signal.SIGINT, signal.default_int_handler
    )  # a shell ignores it in a background job, and its children too
    for number, output in enumerate(outputs, start=1):
        os.dup2(descriptor := output.detach(), number)
        os.close(descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = ["forge", *arguments]
    main()


class Forked:
    """As much of Popen as the tests use."""

    def __init__(self, arguments, cwd, env):
        self.args, pipes = arguments, [os.pipe(), os.pipe()]
        self._process = _CONTEXT.Process(
            target=_become_forge, args=(arguments, str(cwd), env, [DupFd(each[1]) for each in pipes])
        )
        self._process.start()
        for _, theirs in pipes:
            os.close(theirs)
        self.pid, (self.stdout, self.stderr) = self._process.pid, (os.fdopen(ours) for ours, _ in pipes)

    def poll(self):
        return self._process.exitcode

    returncode = property(poll)

    def send_signal(self, number):
        os.kill(self.pid, number)

    def communicate(self, timeout=None):
        said = {}
        readers = [
            threading.Thread(target=lambda each=each: said.update({each: each.read()}), daemon=True)
            for each in (self.stdout, self.stderr)
        ]
        for each in readers:
            each.start()
        self._process.join(timeout)
        if self.poll() is None:
            raise TimeoutExpired(self.args, timeout)
        for each in readers:
            each.join()
        return said[self.stdout], said[self.stderr]
