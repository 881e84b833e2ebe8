"""A chaos run: tickets go from label to merge while every part of the fleet is killed, frozen and restarted."""

import asyncio
import random
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from adapters.store import SqlStore
from contracts.conversation import ModelOutput
from contracts.tickets.labels import MANAGED
from tests.chaos.fleet import WORKERS, Fleet
from tests.chaos.model import Model, edits_of
from tests.support.common import wait_until
from tests.support.desk import SECRET, connect
from tests.support.gitea import gitea_server
from tests.support.loopback import Response
from tests.support.lossy import Proxy, Relay, is_write
from tests.support.postgres import from_programs
from views.transcript import entries_of

FAULTS = ("kill a worker", "kill the gateway", "freeze a worker", "restart PostgreSQL", "restart Temporal")
WEIGHTS = (8, 7, 2, 2, 1)
TICKETS_AT_ONCE = 12
TIMED_EVERY = 20  # faults: a worker is killed in mid-call, and nothing else happens until another has asked again


class Chaos:
    def __init__(self, stack, tickets, faults, seed, gitea=None, folder=None):
        self.tickets, self.faults, self.random, self.dealt, self.takeovers = (
            tickets,
            faults,
            random.Random(seed),
            Counter(),
            [],
        )
        self.gitea = gitea or stack.enter_context(gitea_server())
        self.model = stack.enter_context(closing(Model(seconds=0.6)))
        self.postgres = stack.enter_context(from_programs())
        self.fleet = stack.enter_context(
            closing(
                Fleet(folder or Path(stack.enter_context(tempfile.TemporaryDirectory())), self.model, self.postgres)
            )
        )
        self.repository = self.gitea.repository(
            "shop",
            {"README.md": "A shop.\n"}
            | {next(iter(edits_of(f"ticket{number}"))): "Before.\n" for number in range(tickets)},
        )
        proxy = stack.enter_context(Proxy(self.gitea.url))
        proxy.meddle, forge = self._lose_replies, self.fleet.forge
        forge.configure(
            checks={"commands": [["grep", "-q", "shop", "README.md"]]},
            connections={"work": connect(self.gitea, "work", forge.env, proxy.url) | {"settle_ms": 1000}},
            projects={
                "shop": {
                    "tracker": "work",
                    "repositories": [self.repository],
                    "poll_seconds": 10,
                    "checks_wait_seconds": 3600,
                }
            },
        )
        relay = stack.enter_context(
            Relay(f"http://127.0.0.1:{self.fleet.port}/api/v1/webhooks/work", times=2, seed=seed)
        )
        self.gitea.send_webhooks(self.repository, relay.url, SECRET)
        self._losses, self.merged = random.Random(seed), []

    def run(self, patience_seconds):
        began = time.monotonic()
        self._deadline = began + patience_seconds
        self.fleet.supervise()
        self._wait(lambda: len(self.gitea("GET", f"/repos/{self.repository}/labels")) > 15)
        with ThreadPoolExecutor(TICKETS_AT_ONCE) as team:
            stories = [team.submit(self._ticket, f"ticket{number}") for number in range(self.tickets)]
            try:
                self._storm(stories)
            except BaseException:
                self._deadline = 0
                raise
            ended = [each.result() for each in stories]
        with suppress(AssertionError):  # the report says what is left
            self._wait(lambda: not self._twins(ended), 60)
        return {
            "merged": len(self.merged),
            "pull requests": len(self.gitea.pulls(self.repository)),
            "duplicate writes": self._twins(ended),
            "lost edits": self._lost_edits(),
            "model calls": len(self.model.calls),
            "repeated though journalled": len(
                self.model.repeated(asyncio.run(self._journalled()), self.fleet.once_frozen)
            ),
            "faults": dict(self.dealt),
            "takeover seconds": self.takeovers,
            "seconds": round(time.monotonic() - began),
        }

    def _storm(self, stories):
        """Every kind first, then by chance, spread over the tickets' progress."""
        kinds = [*FAULTS, *self.random.choices(FAULTS, WEIGHTS, k=self.faults)][: self.faults]
        for number, kind in enumerate(kinds):
            due = time.monotonic() + self.random.uniform(1, 3)
            self._wait(
                lambda due=due, number=number: (
                    time.monotonic() > due and len(self.merged) + TICKETS_AT_ONCE > self.tickets * number / len(kinds)
                )
            )
            if number % TIMED_EVERY == 0 and len(self.merged) + TICKETS_AT_ONCE <= max(self.tickets, TICKETS_AT_ONCE):
                self._time_a_takeover()
            else:
                self._deal(kind)
        self._wait(lambda: all(each.done() for each in stories))

    def _deal(self, kind):
        fleet = self.fleet
        victim = self.random.choice([each for each in WORKERS if each not in fleet.frozen])
        kind = "kill a worker" if kind == "freeze a worker" and fleet.frozen else kind
        self.dealt[kind] += 1
        acts = (
            lambda: fleet.kill(victim),
            lambda: fleet.kill("gateway"),
            lambda: fleet.freeze(victim),
            fleet.restart_postgres,
            fleet.restart_temporal,
        )
        acts[FAULTS.index(kind)]()

    def _time_a_takeover(self):
        call = self._wait(lambda: not self.fleet.frozen and self.model.in_flight())[-1]
        self.fleet.kill(call.worker)
        self.fleet.kept_down = call.worker
        killed_at = time.monotonic()
        self.dealt["kill a worker"] += 1
        again = self._wait(
            lambda: [each for each in self.model.calls if each.question == call.question and each.at > killed_at]
        )
        self.fleet.kept_down = None
        self.takeovers.append(round(again[0].at - killed_at, 1))

    def _wait(self, condition, seconds=None):
        def met():
            self.fleet.supervise()
            assert time.monotonic() < self._deadline, f"out of time, with {len(self.merged)} merged"
            return condition()

        return wait_until(met, seconds or 10**6, every=0.1)

    def _lose_replies(self, request, forward):
        response = forward()
        if not (is_write(request) and self._losses.random() < 0.2):
            return response
        self.dealt["lose a write's reply"] += 1
        return self._losses.choice([None, Response(502, b"Bad gateway")])

    def _ticket(self, name):
        gitea = self.gitea

        def until(condition):
            return wait_until(
                lambda: time.monotonic() > self._deadline or condition(), 10**6, every=2 if self.tickets < 10 else 5
            )

        key = gitea.open(self.repository, f"Do {name}", labels=[MANAGED])
        until(lambda: gitea.said(key, "First plan."))
        gitea.say(key, "/forge approve")
        pull = until(lambda: gitea.said(key, "Forge opened"))[0].partition("[")[2].partition("]")[0]
        gitea.merge(pull)
        until(lambda: gitea.said(key, "Forge: completed") and not gitea.is_open(key))
        self.merged.append(name)
        return key, pull

    def _twins(self, ended):
        """A ticket is owed a status comment, a plan and a link. Its pull request is owed one commit and no comment."""
        gitea = self.gitea

        def written(key, pull):
            return (
                len(gitea.comments(key)),
                len(gitea.comments(pull)),
                len(
                    gitea(
                        "GET",
                        f"/repos/{pull.replace('#', '/pulls/')}/commits",
                        stat=False,
                        verification=False,
                        files=False,
                    )
                ),
            )

        return {key: counts for key, pull in ended if (counts := written(key, pull)) != (3, 0, 1)}

    def _lost_edits(self):
        with self.gitea.checkout(self.repository, "trunk") as folder:
            wanted = [each for name in self.merged for each in edits_of(name).items()]
            return [
                path for path, text in wanted if not (folder / path).exists() or (folder / path).read_text() != text
            ]

    async def _journalled(self):
        store = SqlStore(f"{self.postgres.url}/postgres")
        runs = await store.runs.starting_with()
        messages = [entry.message for run in runs async for entry in entries_of(store.journals, run.run_id)]
        found = {message.response_id for message in messages if isinstance(message, ModelOutput)}
        store.database.engine.dispose()
        return found - {None}


def chaos(tickets, faults, seed, patience_seconds, **given):
    with ExitStack() as stack:
        return Chaos(stack, tickets, faults, seed, **given).run(patience_seconds)


def is_sound(report, tickets):
    broken = (report[name] for name in ("duplicate writes", "lost edits", "repeated though journalled"))
    return report["merged"] == report["pull requests"] == tickets and not any(broken)
