"""Starts the servers and the fleet, plays the storm while the team works, and reports."""

import base64
import random
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from tests.chaos import report, shop
from tests.chaos.faults import FULL_DISK, UPGRADE, WRONG_CLOCK, Faults
from tests.chaos.fleet import Fleet
from tests.chaos.machines import Unavailable, fork_with_settable_clocks
from tests.chaos.model import Model
from tests.chaos.network import Network
from tests.chaos.storm import Storm
from tests.chaos.team import Team
from tests.chaos.upgrade import Upgrade
from tests.support.desk import SECRET, connect
from tests.support.gitea import gitea_server
from tests.support.loopback import Response
from tests.support.lossy import Proxy, Relay, is_write
from tests.support.postgres import from_programs

TICK_SECONDS = 0.1
PROGRESS_SECONDS = 20
TIDYING_SECONDS = 40  # a twin of a comment is removed when its ticket is next read
SHARE_OF_LOST_REPLIES = 0.2
FIRST_TICKETS = 4


@dataclass(frozen=True)
class Plan:
    kinds: list[str]
    faults: int
    rate: float  # faults a second
    tickets: int
    seconds: float  # for the whole run
    seed: int = 1
    workers: int = 3


class OutOfTime(Exception):
    pass


class Chaos:
    def __init__(self, stack, plan, gitea, folder):
        self._began = time.monotonic()
        self._reported_at = self._began
        self._plan = plan
        self._folder = folder or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="forge-chaos-")))
        self._folder.mkdir(parents=True, exist_ok=True)
        if WRONG_CLOCK in plan.kinds:
            fork_with_settable_clocks(self._folder)
        self._tickets = []
        self._losses = random.Random(plan.seed)
        self._lost_replies = 0
        self._gitea = gitea or stack.enter_context(gitea_server())
        self._repository = self._gitea.repository("shop", shop.FILES)
        self._model = stack.enter_context(closing(Model(self._tickets)))
        self._postgres = stack.enter_context(from_programs())
        network = stack.enter_context(closing(Network()))
        disks = stack.enter_context(ExitStack())  # unmounted after the fleet has gone
        fleet = Fleet(self._folder, plan.workers, network, self._model.url, self._postgres)
        self._fleet = stack.enter_context(closing(fleet))
        for worker in fleet.workers if FULL_DISK in plan.kinds else ():
            disks.enter_context(worker.disk.mounted())
        self._connect_gitea(stack, network)
        self._team = stack.enter_context(closing(Team(self._gitea, self._repository, self._tickets)))
        faults = Faults(fleet, network, self._model, self._tickets, random.Random(plan.seed))
        self._faults = stack.enter_context(closing(faults))

    def run(self):
        """Whatever ends it early, it reports what it has."""
        stopped_by = None
        try:
            self._start()
            self._storm()
            self._wait(lambda: not self._faults.ongoing and not self._team.at_work())
            self._let_it_tidy()
        except OutOfTime:
            stopped_by = "the time limit"
        except Unavailable:
            raise
        except (Exception, KeyboardInterrupt) as error:
            traceback.print_exc()
            stopped_by = repr(error)
        return self._report(stopped_by)

    def _connect_gitea(self, stack, network):
        proxy = stack.enter_context(Proxy(self._gitea))
        proxy.meddle = self._pass_to_gitea
        url = f"http://127.0.0.1:{network.link('Gitea', proxy.server_port)}"
        connection = connect(self._gitea, "work", {}, url) | {"settle_ms": 1000}
        self._fleet.configure(connections={"work": connection}, **shop.settings(self._repository))
        for node in self._fleet.nodes:
            node.forge.env["WEBHOOK_SECRET"] = SECRET
        webhooks = f"http://127.0.0.1:{self._fleet.port}/api/v1/webhooks/work"
        relay = stack.enter_context(Relay(webhooks, times=2, seed=self._plan.seed))
        self._gitea.send_webhooks(self._repository, relay.url, SECRET)

    def _pass_to_gitea(self, request, forward):
        """Puts the bot's token in place of the sender's own key, and loses some replies to writes."""
        account = f"forge-bot:{self._gitea.tokens['forge-bot']}"
        request.headers["authorization"] = f"Basic {base64.b64encode(account.encode()).decode()}"
        response = forward()
        if not (is_write(request) and self._losses.random() < SHARE_OF_LOST_REPLIES):
            return response
        self._lost_replies += 1
        return self._losses.choice([None, Response(502, b"Bad gateway")])

    def _start(self):
        if UPGRADE in self._plan.kinds:
            upgrade = Upgrade(self._fleet, self._folder)
            self._wait(self._has_labels)
            self._faults.dealt.append(upgrade.carry_out(self._team, self._model, self._wait))
        self._fleet.configure(**shop.cap())
        self._fleet.supervise()
        definition = self._folder / "attempts.toml"
        definition.write_text(shop.definition_with_attempts())
        self._fleet.gateway.forge("workflow", "publish", definition, "--reason", "For tickets with two attempts.")
        self._wait(self._has_labels)

    def _has_labels(self):
        return len(self._gitea("GET", f"/repos/{self._repository}/labels")) > 15

    def _storm(self):
        plan = self._plan
        storm = Storm(self._faults, plan, random.Random(plan.seed))

        def go_on():
            share = len(self._faults.dealt) / plan.faults
            self._team.keep_busy(min(plan.tickets, FIRST_TICKETS + share * plan.tickets))
            storm.tick()

        self._wait(lambda: storm.is_over() or go_on())
        for worker in self._fleet.workers:  # the wrong clocks would last longest
            worker.clock.set_off_by(0)
            self._faults.ongoing.pop((worker.name, "clock"), None)

    def _let_it_tidy(self):
        deadline = time.monotonic() + TIDYING_SECONDS
        while report.twins(self._gitea, self._repository, self._tickets) and time.monotonic() < deadline:
            look_at = time.monotonic() + 5
            self._wait(lambda look_at=look_at: time.monotonic() > look_at)

    def _wait(self, condition):
        while True:
            self._fleet.supervise()
            self._faults.tend()
            self._show_progress()
            if condition():
                return
            if time.monotonic() > self._began + self._plan.seconds:
                raise OutOfTime
            time.sleep(TICK_SECONDS)

    def _show_progress(self):
        if time.monotonic() > self._reported_at + PROGRESS_SECONDS:
            self._reported_at = time.monotonic()
            print(
                f"{self._reported_at - self._began:4.0f} s: {len(self._faults.dealt)} of {self._plan.faults} faults, "
                f"{sum(each.is_done for each in self._tickets)} of {len(self._tickets)} tickets done, "
                f"{len(self._model.calls)} model calls",
                file=sys.stderr,
                flush=True,
            )

    def _report(self, stopped_by):
        self._team.close()
        self._faults.close()  # PostgreSQL is up again after this
        faults = list(self._faults.dealt)
        lines = [(each.began, each) for each in faults] + [(each.at, each) for each in self._model.calls]
        with (self._folder / "faults-and-calls.log").open("w") as log:
            for at, each in sorted(lines, key=lambda line: line[0]):
                print(time.strftime("%H:%M:%S", time.localtime(time.time() - time.monotonic() + at)), each, file=log)
        counts = Counter(each.kind for each in faults)
        return {
            "stopped early by": stopped_by,
            "faults": len(faults),
            "faults by kind": {name: counts[name] for name in self._plan.kinds},
            "lost replies to writes, besides": self._lost_replies,
            **report.of_calls(self._model, faults, f"{self._postgres.url}/postgres"),
            **report.of_gitea(self._gitea, self._repository, self._tickets),
            **report.of_processes(self._fleet, is_idle=not stopped_by),
            "seconds": round(time.monotonic() - self._began),
        }


def chaos(plan, gitea=None, folder=None):
    with ExitStack() as stack:
        return Chaos(stack, plan, gitea, folder).run()
