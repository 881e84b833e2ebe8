"""The kinds of fault. Each method deals one, or returns False if this is not the moment for it."""

import signal
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import psutil

from tests.chaos.network import Disturbance
from tests.chaos.shop import SERVER_MARK, SETUP_MARK

SERVICES = ("Temporal", "PostgreSQL", "Gitea", "the model")
BRIEF_SECONDS = (0.5, 3)
LONG_SECONDS = 12  # past the heartbeat's timeout and an effect's lease
SHARE_OF_LONG_DISTURBANCES = 0.02
SCAN_SECONDS = 0.3  # between looks at the workers' processes, which are dear

UPGRADE = "rolling upgrade from 90a1246"
FULL_DISK = "fill a disk"
WRONG_CLOCK = "set a clock a minute off"


@dataclass
class Fault:
    kind: str
    victim: str | None  # None: the whole fleet
    began: float
    seconds: float = 0
    may_cost_a_call: bool = True  # False if Forge must ride it out
    may_leave_two_at_work: bool = False  # the victim may wake, or be heard, after another has taken its step


class Ongoing(NamedTuple):
    kind: str
    is_over: Callable[[], bool]  # it undoes the fault when its time has come


class Faults:
    def __init__(self, fleet, network, model, tickets, random):
        self.dealt = []
        self.ongoing = {}  # by what each one occupies
        self._fleet = fleet
        self._network = network
        self._model = model
        self._tickets = tickets
        self._random = random
        self._restarts = ThreadPoolExecutor(2)
        self._scanned_at = {}

    def tend(self):
        self.ongoing = {what: each for what, each in self.ongoing.items() if not each.is_over()}

    def close(self):
        self._restarts.shutdown()

    def kill_a_worker(self, kind):
        return self._kill(kind, self._a_worker("process"))

    def kill_the_gateway(self, kind):
        return self._kill(kind, self._fleet.gateway)

    def kill_in_mid_call(self, kind, flavour=None):
        for asked in self._model.in_flight():
            if flavour is None or (asked.implements and self._tickets[asked.ticket].flavour == flavour):
                return self._kill(kind, next(each for each in self._fleet.workers if each.name == asked.worker))
        return False

    def kill_the_parent_of(self, kind, mark):
        if time.monotonic() < self._scanned_at.get(mark, 0) + SCAN_SECONDS:
            return False
        self._scanned_at[mark] = time.monotonic()
        for worker in self._fleet.workers:
            if worker.is_at_work() and any(has_mark(each, mark) for each in worker.descendants()):
                return self._kill(kind, worker)
        return False

    def suspend(self, kind, *, is_brief):
        if not (worker := self._a_worker("process")):
            return False
        seconds = self._random.uniform(*BRIEF_SECONDS) if is_brief else LONG_SECONDS
        worker.signal(signal.SIGSTOP)
        fault = Fault(kind, worker.name, time.monotonic(), seconds, not is_brief, not is_brief)
        return self._keep_up(fault, "process", undo=partial(worker.signal, signal.SIGCONT))

    def fill_a_disk(self, kind):
        if not (worker := self._a_worker("disk")) or not worker.is_at_work():
            return False
        worker.disk.fill()
        fault = Fault(kind, worker.name, time.monotonic(), self._random.uniform(*BRIEF_SECONDS))
        return self._keep_up(fault, "disk", undo=worker.disk.free, renew=worker.disk.fill)

    def set_a_clock_off(self, kind):
        if not (worker := self._a_worker("clock")):
            return False
        worker.clock.set_off_by(self._random.choice([-60, 60]))
        fault = Fault(kind, worker.name, time.monotonic(), self._random.uniform(10, 40), may_cost_a_call=False)
        return self._keep_up(fault, "clock", undo=partial(worker.clock.set_off_by, 0))

    def restart(self, kind, service):
        if service in self.ongoing:
            return False
        fleet = self._fleet
        fault = Fault(kind, None, time.monotonic(), may_leave_two_at_work=service == "Temporal")
        restarting = self._restarts.submit(fleet.restart_temporal if service == "Temporal" else fleet.restart_postgres)

        def is_over():
            fault.seconds = time.monotonic() - fault.began
            return restarting.done() and restarting.result() is None

        self.dealt.append(fault)
        self.ongoing[service] = Ongoing(kind, is_over)
        return True

    def disturb(self, kind, service, *, drops):
        """It counts only once it has met traffic."""
        if not (worker := self._a_worker(service)):
            return False
        is_long = self._random.random() < SHARE_OF_LONG_DISTURBANCES
        seconds = LONG_SECONDS if is_long else self._random.uniform(*BRIEF_SECONDS)
        may_cost_a_call = is_long or (drops and service in ("PostgreSQL", "the model"))

        def count():
            self.dealt.append(Fault(kind, worker.name, time.monotonic(), seconds, may_cost_a_call, is_long))

        disturbance = Disturbance(drops, seconds, self._random.random() < 0.5, count)
        self.ongoing[worker.name, service] = Ongoing(
            kind, self._network.disturb(worker.name, service, disturbance).done
        )
        return True

    def _a_worker(self, part):
        """One whose `part` has no fault yet. A worker that is at work is four times as likely."""
        free = [each for each in self._fleet.workers if each.process and (each.name, part) not in self.ongoing]
        weights = [4 if each.is_at_work() else 1 for each in free]
        return self._random.choices(free, weights)[0] if free else None

    def _kill(self, kind, node):
        if not (node and node.process):
            return False
        node.kill()
        self.dealt.append(Fault(kind, node.name, time.monotonic(), may_leave_two_at_work=True))
        return True

    def _keep_up(self, fault, part, undo, renew=lambda: None):
        def is_over():
            if time.monotonic() < fault.began + fault.seconds:
                renew()
                return False
            undo()
            return True

        self.dealt.append(fault)
        self.ongoing[fault.victim, part] = Ongoing(fault.kind, is_over)
        return True


def has_mark(process, mark):
    with suppress(psutil.Error):
        return mark in " ".join(process.cmdline())
    return False


class Kind(NamedTuple):
    weight: int
    deal: Callable[[Faults, str], bool] | None
    awaits_its_moment: bool = False  # it is dealt as soon as it can be, even ahead of the storm's pace


KINDS = {
    UPGRADE: Kind(0, None),  # once, before the storm
    "kill a worker": Kind(25, Faults.kill_a_worker),
    "kill the gateway": Kind(20, Faults.kill_the_gateway),
    "kill in mid-call": Kind(20, Faults.kill_in_mid_call, True),
    "kill during setup": Kind(12, partial(Faults.kill_the_parent_of, mark=SETUP_MARK), True),
    "kill during one of several attempts": Kind(15, partial(Faults.kill_in_mid_call, flavour="attempts"), True),
    "kill with a server in the background": Kind(15, partial(Faults.kill_the_parent_of, mark=SERVER_MARK), True),
    "stall a worker": Kind(100, partial(Faults.suspend, is_brief=True)),
    "freeze a worker": Kind(10, partial(Faults.suspend, is_brief=False)),
    "restart PostgreSQL": Kind(8, partial(Faults.restart, service="PostgreSQL")),
    "restart Temporal": Kind(4, partial(Faults.restart, service="Temporal")),
    FULL_DISK: Kind(25, Faults.fill_a_disk),
    WRONG_CLOCK: Kind(40, Faults.set_a_clock_off),
    **{f"drop traffic to {each}": Kind(80, partial(Faults.disturb, service=each, drops=True)) for each in SERVICES},
    **{f"delay traffic to {each}": Kind(100, partial(Faults.disturb, service=each, drops=False)) for each in SERVICES},
}
