"""Starting `forge` without paying for its imports each time: a server imports them once, and forks for each command."""

import multiprocessing
import os
import signal
import sys
from multiprocessing.reduction import DupFd
from subprocess import TimeoutExpired

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload([__name__, "tests.support.preload"])


def _become_forge(arguments, cwd, env, outputs):
    import tests.support.preload  # noqa: F401 (the server hides an ImportError, which this raises again)
    from forge.__main__ import main

    os.setsid()
    # A shell ignores SIGINT in a background job, and so do that job's children.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number, output in enumerate(outputs, start=1):
        descriptor = output.detach()
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = ["forge", *arguments]
    main()


class Forked:
    """As much of Popen as process.Process uses."""

    def __init__(self, arguments, cwd, env):
        self.args = arguments
        pipes = [os.pipe(), os.pipe()]
        outputs = [DupFd(theirs) for _, theirs in pipes]
        self._process = _CONTEXT.Process(target=_become_forge, args=(arguments, str(cwd), env, outputs))
        self._process.start()
        for _, theirs in pipes:
            os.close(theirs)
        self.pid = self._process.pid
        self.stdout, self.stderr = (os.fdopen(ours) for ours, _ in pipes)

    def poll(self):
        return self._process.exitcode

    def send_signal(self, number):
        os.kill(self.pid, number)

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise TimeoutExpired(self.args, timeout)
