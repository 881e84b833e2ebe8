"""Begins work on the released code, and then replaces the fleet's processes one at a time."""

import sys
import threading
import time
from functools import partial
from itertools import cycle

from tests.chaos.faults import UPGRADE, Fault
from tests.chaos.machines import Unavailable
from tests.support.release import RELEASE, unpack_release

STOP_SECONDS = 150


class Upgrade:
    def __init__(self, fleet, folder):
        """The fleet's processes will start as the release."""
        if not unpack_release(folder / "released"):
            raise Unavailable(f'The commit {RELEASE} is missing. Use a full clone, or give --without "{UPGRADE}".')
        self._fleet = fleet
        for node in fleet.nodes:
            node.forge.command = (sys.executable, "-P", folder / "released" / "forge" / "__main__.py")

    def carry_out(self, team, model, wait):
        """One ticket waits for approval throughout. Before each worker is replaced, another reaches its implementer."""
        done = threading.Event()
        team.open("plain", may_approve=done.is_set)
        began = time.monotonic()
        for worker, flavour in zip(self._fleet.workers, cycle(["plain", "untested"])):
            team.open(flavour)
            wait(partial(_is_implementing, model, team.tickets[-1]))
            _replace(worker)
            wait(lambda worker=worker: worker.process and "stands by" in worker.process.stdout.tail())
        _replace(self._fleet.gateway)
        done.set()
        return Fault(UPGRADE, None, began, time.monotonic() - began, may_cost_a_call=False)


def _is_implementing(model, ticket):
    return any(call.implements and call.ticket == ticket.number for call in model.calls)


def _replace(node):
    node.stop(STOP_SECONDS)
    node.forge.command = None
