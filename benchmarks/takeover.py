"""How soon a killed worker's step goes on, and whether a busy or stalled worker keeps its steps."""

import os
import re
import signal
import subprocess
import threading
import time
import uuid
from contextlib import ExitStack, closing, contextmanager

import sqlalchemy as sa

from adapters.store import SqlStore
from benchmarks.rig import Row
from contracts.tickets.labels import MANAGED
from contracts.tickets.observations import InboxItem
from contracts.tickets.providers import Hint
from tests.support.common import wait_until
from tests.support.desk import connect
from tests.support.github import GitHub
from tests.support.lossy import Proxy
from tests.support.postgres import from_programs
from tests.support.repos import CALCULATOR, make_repo
from tests.support.team import Replies
from tests.support.wire import Hold, Wire, call, finish

TARGET_SECONDS = 5
KILLS = 3
WORKERS = 2
SLOTS = 4
STALLS = 4
STALL_SECONDS = 5
AFTERMATH_SECONDS = 12  # past the heartbeat's timeout
TICKET_REQUESTS = {  # in the order in which they first come
    "the reading of a webhook's ticket": r"GET .*/issues/1",
    "an admission": r"GET .*/repos/[^/]+/[^/]+",
    "a write to the tracker": r"POST .*/issues/1/comments",
}


def takeover(rig):
    yield _timed("From a SIGKILL until `forge resume` asks the model again", _resumes(rig))
    with _fleet(rig, "killed") as fleet:
        yield _timed("From a SIGKILL until another worker of a fleet asks again", _kills(fleet))
    with _fleet(rig, "ticket") as fleet, GitHub(rig.folder / "github") as github, Proxy(github) as proxy:
        for what, seconds in _kills_on_a_ticket(fleet, github, proxy):
            measure = f"From a SIGKILL in {what} until another worker repeats the request"
            yield Row(measure, f"{seconds:.1f} s", f"{TARGET_SECONDS} s", seconds <= TARGET_SECONDS)
    with _fleet(rig, "loaded") as fleet:
        count = _false_takeovers(fleet)
    measure = f"False takeovers under full load, in {STALLS} stalls of {STALL_SECONDS} s and a restart of PostgreSQL"
    yield Row(measure, f"{count} of {WORKERS * SLOTS} steps", "none", count == 0)


def _timed(measure, seconds):
    measured = f"{min(seconds):.1f} to {max(seconds):.1f} s"
    return Row(measure, measured, f"{TARGET_SECONDS} s", max(seconds) <= TARGET_SECONDS)


def _seconds_until_asked_again(wire, kill):
    wire.play(again := Hold())
    killed_at = time.perf_counter()
    kill()
    again.wait()
    return time.perf_counter() - killed_at


def _resumes(rig):
    """The time includes the command's own start."""
    with closing(Wire()) as wire, closing(rig.forge("resumed", wire.url)) as forge:
        wire.play(first := Hold())
        _, run_id = forge.begin_run(make_repo(rig.folder / "resumed-repo"))
        first.wait()

        def kill_and_resume():
            forge.kill(forge.started[-1])
            forge.start("resume", run_id)

        return [_seconds_until_asked_again(wire, kill_and_resume) for _ in range(KILLS)]


def _kills(fleet):
    fleet.add_workers(WORKERS)
    fleet.wire.play(first := Hold())
    fleet.start_run()
    first.wait()
    seconds = []
    for _ in range(KILLS):
        victim = fleet.workers.pop(fleet.wire.headers[-1]["authorization"].removeprefix("Bearer "))
        seconds.append(_seconds_until_asked_again(fleet.wire, lambda victim=victim: victim.send_signal(signal.SIGKILL)))
        fleet.add_workers(1)
    return seconds


def _kills_on_a_ticket(fleet, github, proxy):
    """One worker's request is left unanswered. A second worker is then started, and the first is killed."""
    repository = github.repository("shop", CALCULATOR)
    fleet.wire.otherwise = Replies()
    fleet.forge.configure(
        connections={"work": connect(github, "work", fleet.forge.env, proxy.url)},
        projects={"shop": {"tracker": "work", "repositories": [repository], "poll_seconds": 0}},
    )
    requests = _HeldRequests(TICKET_REQUESTS)
    proxy.meddle = requests.meddle
    fleet.add_workers(1)
    hint = Hint(kind="ticket", scope=repository, key=github.open(repository, "Fix add", labels=[MANAGED]))
    fleet.deliver(InboxItem(connection="work", source="webhook", hint=hint))
    for what, arrivals in requests.arrivals.items():
        wait_until(lambda arrivals=arrivals: arrivals)
        _, victim = fleet.workers.popitem()
        fleet.add_workers(1)
        killed_at = time.perf_counter()
        victim.send_signal(signal.SIGKILL)
        wait_until(lambda arrivals=arrivals: arrivals[1:])
        assert arrivals[1] > killed_at, f"{what} was repeated before the kill"
        yield what, arrivals[1] - killed_at


class _HeldRequests:
    """Notes when each kind of request arrives. The first of a kind is dropped when the second comes."""

    def __init__(self, patterns):
        self._patterns = patterns
        self.arrivals = {what: [] for what in patterns}

    def meddle(self, request, forward):
        for what, pattern in self._patterns.items():
            if re.fullmatch(pattern, f"{request.method} {request.path}"):
                arrivals = self.arrivals[what]
                arrivals.append(time.perf_counter())
                if len(arrivals) == 1:
                    wait_until(lambda arrivals=arrivals: arrivals[1:])
                    return None
        return forward()


def _false_takeovers(fleet):
    """Every slot runs commands as fast as it can. While PostgreSQL restarts, every slot is in a model call instead."""
    fleet.add_workers(WORKERS)
    wire = fleet.wire
    holding = threading.Event()
    wire.otherwise = lambda _: Hold(finish()) if holding.is_set() else call("shell", command=f"echo {uuid.uuid4()}")
    steps = WORKERS * SLOTS
    for _ in range(steps):
        fleet.start_run()
    wait_until(lambda: fleet.attempts() >= steps, 300, every=0.5)
    with _saturated_cores():
        workers = list(fleet.workers.values())
        for number in range(STALLS):
            time.sleep(2)
            workers[number % WORKERS].send_signal(signal.SIGSTOP)
            time.sleep(STALL_SECONDS)
            workers[number % WORKERS].send_signal(signal.SIGCONT)
        holding.set()
        wait_until(lambda: len(wire.holds) >= steps, 300)
        fleet.postgres.crash()
        fleet.postgres.start()
        time.sleep(AFTERMATH_SECONDS)
    return fleet.attempts() - steps


@contextmanager
def _saturated_cores():
    spinners = [
        subprocess.Popen(["sh", "-c", "while :; do :; done"], start_new_session=True) for _ in range(os.cpu_count())
    ]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


class _Fleet:
    def __init__(self, rig, name, wire, postgres):
        self.wire = wire
        self.postgres = postgres
        self.workers = {}  # by model key
        self._rig = rig
        self._queue = name
        self._repo = make_repo(rig.folder / f"{name}-repo")
        self._client, server = rig.temporal()
        self.store = SqlStore(f"{postgres.url}/postgres")
        self.forge = rig.forge(
            url=wire.url,
            local_roots=[str(rig.folder)],
            temporal={"address": server.address, "task_queue": name},
            memory={"database_url_env": "DATABASE"},
            worker={"sandbox_slots": SLOTS},
            limits={"max_active_runs": WORKERS * SLOTS},
        )
        self.forge.env["DATABASE"] = f"{postgres.url}/postgres"

    def add_workers(self, count):
        for _ in range(count):
            key = f"key-{uuid.uuid4().hex}"
            self.workers[key] = self.forge.start("worker", FORGE_HOME=str(self._rig.folder / key[:12]), MODEL_KEY=key)
            self.workers[key].stdout.readline()

    def deliver(self, item):
        self._rig.wait(self.store.inbox.receive([item]))

    def start_run(self):
        request = {"goal": "Go.", "repo": str(self._repo)}
        self._rig.wait(self._client.start_workflow("ForgeTicket", request, id=uuid.uuid4().hex, task_queue=self._queue))

    def attempts(self):
        with self.store.database.transaction() as connection:
            return connection.scalar(sa.text("SELECT count(*) FROM station_attempts WHERE node = 'implement'"))


@contextmanager
def _fleet(rig, name):
    with ExitStack() as stack:
        fleet = _Fleet(rig, name, stack.enter_context(closing(Wire())), stack.enter_context(from_programs()))
        stack.callback(fleet.store.database.engine.dispose)
        stack.callback(fleet.forge.close)
        yield fleet
