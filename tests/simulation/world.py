"""One history: a ticket, a team and two workers, with the real intake, ledger, outbox, kernel, herald and journal.

Temporal, the provider and the three stations that need a model or a sandbox are played here.
"""

import asyncio
import random
import sqlite3
from collections import Counter
from contextlib import suppress
from functools import cache, partial
from types import SimpleNamespace

import sqlalchemy as sa
from activities.outside import OutsideActivities
from temporalio.client import WorkflowExecutionStatus

from adapters.providers import Connections
from adapters.providers.operations import operations
from adapters.store import SqlStore, schema
from catalog.nodes import NODES
from common.text import Redactor
from contracts.conversation import Reply
from contracts.errors import ForgeError
from contracts.run import FINISHED, Pause, Repository, SourceTicket
from contracts.settings import Settings
from contracts.station import Ports, StationResult
from contracts.tickets.labels import MANAGED
from contracts.tickets.observations import InboxItem
from contracts.values import digest_of
from runs.effects.executor import EffectExecutor
from runs.steps.journal import FencedJournal
from tests.simulation.clock import EPOCH, now
from tests.simulation.memory import MemoryStore
from tests.simulation.provider import REPOSITORY, SETTLE_SECONDS, TICKET, Git, Provider
from tests.support.runs import define, first_event
from tickets.intake.inbox import Intake
from tickets.notifier import TicketNotifier
from tickets.outbox import Outbox
from workflows.kernel import steps
from workflows.kernel.decisions import advance
from workflows.kernel.fold import fold

PATIENCE_SECONDS = 3000
TAKEOVER_SECONDS = 10
SETTINGS = Settings.model_validate(
    {
        "connections": {"work": {"kind": "github", "token_env": "UNUSED", "settle_ms": SETTLE_SECONDS * 1000}},
        "projects": {"shop": {"tracker": "work", "repositories": [REPOSITORY]}},
    }
)
DEFINITION = define(
    """
    draft = { uses = "write_drafts", with = { kind = "epics" }, next = "gate" }
    gate = { uses = "approval_gate", with = { artifact = "epics" }, on = { approved = "create", revise = "draft" } }
    create = { uses = "create_tickets", with = { kind = "epics" }, next = "implement" }
    implement = { uses = "implement", next = "verify" }
    verify = { uses = "verify", next = "deliver" }
    deliver = { uses = "deliver_branch", next = "follow" }
    follow = { uses = "await_merge", next = "close" }
    close = { uses = "close_tickets", next = "end" }
    """
).but(tickets=True)


@cache
def _store():
    """One engine for every history, since it keeps the compiled statements."""
    empty, live = sqlite3.connect(":memory:"), sqlite3.connect(":memory:")
    store = SqlStore("sqlite:///unused")
    store.database.engine, store.database._migrated = (
        sa.create_engine("sqlite://", creator=lambda: live, poolclass=sa.StaticPool),
        True,
    )
    schema.metadata.create_all(store.database.engine)
    live.backup(empty)
    return store, partial(empty.backup, live)


def _empty_sqlite():
    store, wipe = _store()
    wipe()
    return store


class World:
    def __init__(self, seed, sqlite):
        self.random, self.faults, self.in_flight, self.verified = random.Random(seed), Counter(), [], set()
        self.stormy, self.severity = True, self.random.uniform(0.3, 1.5)
        self.store = _empty_sqlite() if sqlite else MemoryStore()
        self.provider, self.state, self.approvals = Provider(self), None, []
        self._inbox, self._heard, self._owed = asyncio.Queue(), asyncio.Event(), asyncio.Event()
        self._sleepers, self._tasks = {}, set()
        self.connections, redact = Connections(SETTINGS, {}), Redactor([])
        self.connections._open["work"], self.git = self.provider, Git(self.provider)
        self.operations = {"create_branch": self.git, **operations(self.connections, self.store.blobs)}
        self.executor = EffectExecutor(
            self.store.effects, self.store.brakes, self.operations, redact, self.connections.settle_seconds
        )
        self.notifier = TicketNotifier(
            self.store, self.executor, self.connections.project, SimpleNamespace(propose=lambda *_: asyncio.sleep(0))
        )
        self.intake = Intake(self.store, SETTINGS, self.connections.project, redact)

    async def play(self):
        asyncio.get_running_loop().before_io = lambda: self.random.random() / 50
        for _ in range(2):
            self.spawn(self._serve(self._heard, self.intake.drain, then=self._owed))
            self.spawn(self._serve(self._owed, Outbox(self.store, self.notifier, self._client, "forge").drain))
        team = self.spawn(self._team())
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE_SECONDS):
                await team
                await self._calm()
        failed = [each for each in self._tasks if each.done() and not each.cancelled() and each.exception()]
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if failed:
            raise failed[0].exception()

    # Faults

    def fault(self, name, chance):
        happens = self.stormy and self.random.random() < chance * self.severity
        self.faults[name] += happens
        return happens

    def spawn(self, work):
        self._tasks.add(task := asyncio.ensure_future(work))
        return task

    def later(self, seconds, change):
        async def wait():
            await asyncio.sleep(seconds)
            return change()

        return self.spawn(wait())

    def freeze(self, task):
        """It does nothing more, and renews no lease, while what it sent is still on its way."""
        asyncio.get_running_loop().call_soon(task.cancel)

    def webhook(self, hint):
        async def deliver():
            await asyncio.sleep(self.random.expovariate(0.3) if self.stormy else 0)
            await self.store.inbox.receive([InboxItem(connection="work", source="webhook", hint=hint)])
            self._heard.set()

        # Most of what Forge's own writes would cause is left out, for speed. That too is a lost webhook.
        for _ in range(0 if self.fault("webhook lost", 0.6) else 1 + self.fault("webhook repeated", 0.3)):
            self.spawn(deliver())

    async def _mortal(self, work):
        """Runs it as a worker might: to its end, or until a crash. Returns the task."""
        task = asyncio.ensure_future(work)
        if self.fault("crash", 0.05):
            asyncio.get_running_loop().call_later(self.random.random(), task.cancel)
        try:
            await asyncio.wait([task])
        finally:
            task.cancel()
        return task

    # Forge's processes

    async def _serve(self, wake, drain, then=None):
        while True:
            await wake.wait()
            await asyncio.sleep(self.random.uniform(0.5, 2))
            wake.clear()
            task = await self._mortal(drain())
            if task.cancelled() or (task.result() and not then):
                wake.set()
            if then:
                then.set()

    async def poll(self):
        with suppress(ForgeError):
            await self.intake.poll("shop")
        self._heard.set()

    async def _station(self, call):
        journals = self.store.journals
        fence = await journals.begin(call.run_id, call.step, call.node)
        journal, station = FencedJournal(journals, call, fence, Redactor([])), NODES[call.node].station
        ports = Ports(
            SETTINGS,
            self.store.blobs,
            journal,
            self.git,
            None,
            None,
            Redactor([]),
            0,
            partial(journals.attempts, call.run_id),
            partial(self.connections.project, "shop"),
        )
        if call.node == "verify" and self.fault("repair gives up", 0.1):
            return StationResult(pause=Pause(kind="repair_exhausted", message="The checks still fail."))
        if call.node not in ("write_drafts", "implement", "verify"):
            outcome = (await station.operate(station.request.model_validate(call.request), ports)).model_dump(
                mode="json"
            )
        else:
            outcome = await self._paid_for(call, journal, ports)
        await journals.end(fence, "completed")
        return StationResult(outcome=outcome)

    async def _paid_for(self, call, journal, ports):
        if call.node == "verify":
            snapshot = call.request["change"]["snapshot"]
            self.verified.add(snapshot := digest_of(snapshot) if self.fault("checks need a repair", 0.3) else snapshot)
            return {"verification": {"snapshot": snapshot, "results": []}, "held_back": [], "summary": ""}
        if not await journal.read("talk"):
            await asyncio.sleep(3 * TAKEOVER_SECONDS if self.fault("worker freezes", 0.2) else 1)
            await journal.append("talk", Reply(text=f"{call.visit}: {self.random.random()}"))
        reply = (await journal.read("talk"))[0].text
        return (
            {"snapshot": digest_of(reply), "summary": ""}
            if call.node == "implement"
            else {"artifact": await ports.keep_text(f"## E1: {reply}\n")}
        )

    # In Temporal's place

    async def _client(self):
        return self

    async def start_workflow(self, _, ticket, **options):
        if self.state is None:
            repository = Repository(
                location="https://host", base="0" * 40, base_name="trunk", connection="work", name=REPOSITORY
            )
            origin = SourceTicket(connection="work", key=TICKET, url=TICKET, reporter="lead")
            first = first_event(
                DEFINITION, run_id=ticket.label.run_id, repository=repository, project="shop", ticket=origin
            ).but(at=EPOCH)
            self.state = fold([first])
            self.workflow = self.spawn(self._workflow(first))

    def get_workflow_handle(self, workflow_id):
        async def describe(**options):
            return self.state and SimpleNamespace(status=WorkflowExecutionStatus.RUNNING)

        async def signal(name, command):
            if not self.fault("signal lost", 0.1):
                self._inbox.put_nowait(command)

        return SimpleNamespace(describe=describe, signal=signal)

    async def _workflow(self, first):
        run_id, busy, happening, self._telling = self.state.spec.run_id, set(), None, None
        await self.store.runs.append(run_id, [first], "running")
        while self.state.status not in FINISHED:
            self.state, events, actions = advance(self.state, happening, now())
            if events:
                await self.store.runs.append(run_id, events, self.state.status)
            busy -= {happening.step} if hasattr(happening, "kind") else set()
            for action in (each for each in actions if each.step not in busy):
                busy.add(action.step)
                self.spawn(self._perform(*action))
            if events and self.state.status != "running":
                self._telling = self.spawn(self._announce(run_id, self._telling))
            happening = await self._inbox.get() if self.state.status not in FINISHED else None
        await self._telling

    async def _announce(self, run_id, earlier):
        await (earlier or asyncio.sleep(0))
        await self._activity(lambda: self.notifier.announce(run_id))

    async def _perform(self, step, effect):
        if effect:
            result = await self._activity(
                lambda: OutsideActivities(self.executor, self.notifier, self.intake).result_of(effect)
            )
            self._inbox.put_nowait(steps.after_effect(step, effect, result))
        else:
            call = steps.project(self.state, step)
            self._inbox.put_nowait(
                steps.reduce(call, await self._activity(lambda: self._station(call), 2 * TAKEOVER_SECONDS))
            )

    async def _activity(self, work, timeout=None):
        """Tried until it has a result. One that times out is not stopped: it may wake and go on."""
        while True:
            attempt = self.spawn(self._mortal(work()))
            if (await asyncio.wait([attempt], timeout=timeout))[0]:
                task = attempt.result()
                if not (
                    task.cancelled() or isinstance(task.exception(), ForgeError) or getattr(task.result(), "wait", None)
                ):
                    return task.result()
                await asyncio.sleep(TAKEOVER_SECONDS if task.cancelled() else 2)
            else:
                attempt.add_done_callback(
                    lambda done: done.cancelled() or done.result().cancelled() or done.result().exception()
                )

    # People

    async def _team(self):
        provider, answered, say = self.provider, set(), partial(self.provider.add, TICKET, "comment")
        provider.add(TICKET, "labelled", "lead", MANAGED)
        while not (self.state and self.workflow.done()):
            await asyncio.sleep(self.random.uniform(5, 40))
            posted = [each for each in provider.remarks[TICKET] if each.text.startswith("## Epics")]
            if posted and posted[-1].marker not in answered:
                answered.add(posted[-1].marker)
                words = self.random.choices(_ANSWERS, (4, 1, 1, 1))[0] if len(answered) < 3 else _ANSWERS[0]
                for author, text in words:
                    say(author, text)
                self.approvals += [posted[-1].text.partition("E1: ")[2].partition("\n")[0]] * (words[-1] == _YES)
            for key, pull in provider.pulls.items():
                if pull.state == "open":
                    provider.pulls[key] = pull.but(state="merged", merged_by="lead")
                    provider.touch(key)
            await self._operate()
            await self.poll()

    async def _operate(self):
        """An operator settles a pause, once nothing more is on its way."""
        for name in (
            self.state.in_status("blocked") if self.state and all(each.done() for each in self.in_flight) else ()
        ):
            self.faults["an operator decides"] += 1
            with suppress(ForgeError):
                for effect in self.state.steps[name].effects[:1]:
                    await self.executor.reconcile(effect, False)
                self.provider.add(TICKET, "comment", "lead", "/forge retry")

    async def _calm(self):
        self.stormy = False
        await asyncio.gather(*self.in_flight)
        for _ in range(2):
            await self.poll()
            await asyncio.sleep(60)


_YES, _NO = ("lead", "/forge approve"), ("lead", "! Again")
_ANSWERS = ([_YES], [_NO], [_NO, _YES], [("outsider", "/forge approve"), _NO])
