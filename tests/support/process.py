"""A running `forge` command, with all that it has printed. A test that fails shows that output."""

import threading
from subprocess import TimeoutExpired

LINE_SECONDS = 200
SHOWN_LINES = 100

started_in_this_test = []  # conftest.py empties it before each test


class Process:
    """`child` is a Popen with pipes, or a zygote.Forked."""

    def __init__(self, child, arguments):
        self._child = child
        self.args = arguments
        self.pid = child.pid
        self.stdout = Output(child.stdout, self)
        self.stderr = Output(child.stderr, self)
        started_in_this_test.append(self)

    def poll(self):
        return self._child.poll()

    returncode = property(poll)

    def send_signal(self, number):
        self._child.send_signal(number)

    def communicate(self, timeout=None):
        """Waits for the exit. Returns what has not been read yet of stdout and stderr."""
        assert self.exits_within(timeout), f"Forge did not exit in {timeout} seconds.\n{self.report()}"
        return self.stdout.read(), self.stderr.read()

    def exits_within(self, seconds):
        try:
            self._child.wait(seconds)
        except TimeoutExpired:
            return False
        return True

    def report(self):
        state = "is running" if self.poll() is None else f"exited with {self.poll()}"
        return f"`forge {' '.join(self.args)}` {state}.\nstdout:\n{self.stdout.tail()}\nstderr:\n{self.stderr.tail()}"


class Output:
    """One stream. A thread keeps reading it, so Forge never blocks on a full pipe."""

    def __init__(self, pipe, process):
        self._process = process
        self._lines = []
        self._position = 0
        self._ended = False
        self._changed = threading.Condition()
        threading.Thread(target=self._collect, args=(pipe,), daemon=True).start()

    def readline(self):
        """The next line. If none comes, the test fails with what Forge printed."""
        if line := self._next_line(LINE_SECONDS):
            return line
        if self._process.exits_within(5):
            self._process.stderr.wait_for_end(5)
        raise AssertionError(f"Forge printed no further line.\n{self._process.report()}")

    def read(self):
        return "".join(self)

    def __iter__(self):
        return iter(self._next_line, None)

    def wait_for_end(self, seconds):
        with self._changed:
            self._changed.wait_for(lambda: self._ended, seconds)

    def tail(self):
        return "".join(self._lines[-SHOWN_LINES:])

    def _next_line(self, seconds=None):
        with self._changed:
            self._changed.wait_for(lambda: self._ended or self._position < len(self._lines), seconds)
            if self._position == len(self._lines):
                return None
            self._position += 1
            return self._lines[self._position - 1]

    def _collect(self, pipe):
        try:
            with pipe:
                for line in pipe:
                    with self._changed:
                        self._lines.append(line)
                        self._changed.notify_all()
        finally:
            with self._changed:
                self._ended = True
                self._changed.notify_all()
