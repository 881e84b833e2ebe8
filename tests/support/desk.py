"""Tickets with all of Forge but Temporal: intake, outbox, driver, stations and journal take turns in this process."""

import asyncio
from contextlib import suppress

import tomlkit

from contracts.errors import BadInput, NeedsPerson
from contracts.run import Admission
from contracts.tickets.labels import MANAGED
from contracts.tickets.observations import InboxItem
from contracts.tickets.providers import Hint, scope_of
from forge.application import Application
from forge.configuration import read_configuration
from tests.support.common import KEY, merged, wire_settings
from tests.support.lossy import Proxy
from tests.support.repos import CALCULATOR, QUICK_CHECKS
from tests.support.stepped import SteppedWorkflow
from tests.support.team import Replies, text_of
from views.timeline import timeline_of

SECRET = "webhook-secret-0123"


def connect(provider, name, environment, url=None):
    """Its table for the settings, with its secrets put in the environment."""
    table, environment[f"{name.upper()}_TOKEN"] = provider.connection()
    environment["WEBHOOK_SECRET"] = SECRET
    return table | {
        "base_url": url or provider.url,
        "token_env": f"{name.upper()}_TOKEN",
        "webhook_secret_env": "WEBHOOK_SECRET",
        "settle_ms": 0,
    }


class _InTemporalsPlace:
    """The `Workflows` port, on stepped workflows."""

    is_embedded = True

    def __init__(self, desk):
        self.desk, self.workflows = desk, {}
        self._signalling = asyncio.Lock()  # the outbox sends several at once, and each would run the same activity

    async def start_ticket(self, workflow_id, request):
        await self.admit(Admission(**dict(request), run_id=request.label.run_id, workflow_id=workflow_id))

    async def admit(self, admission):
        with suppress(BadInput, NeedsPerson):
            await self.desk.services.admitter.admit(admission)
            state = await self.desk.services.states.of(admission.run_id)
            self.workflows[admission.workflow_id] = SteppedWorkflow(state, lambda: self.desk.services)

    async def status(self, workflow_id):
        return self.workflows[workflow_id].status if workflow_id in self.workflows else "closed"

    async def signal(self, workflow_id, command):
        async with self._signalling:
            self.workflows[workflow_id].signal(command)
            await self.workflows[workflow_id].work(stop=lambda job: True)

    async def client(self):
        return None

    def addresses(self):
        return []

    def may_be_up(self):
        return False

    def page_of(self, workflow_id):
        return None


class Desk:
    def __init__(
        self, folder, wire, runner, monkeypatch, tracker, host=None, repositories=None, settings=None, **project
    ):
        self.tracker, self.host, self.wire, self.wait, self.folder = tracker, host or tracker, wire, runner.run, folder
        self.model = wire.otherwise = Replies()
        self.repositories = [self.host.repository(*each) for each in (repositories or {"shop": CALCULATOR}).items()]
        self.repository = self.repositories[0]
        self.scope = tracker.project_key or self.repository
        self.proxy, self.app, self.temporal = Proxy(tracker), None, _InTemporalsPlace(self)
        environment = {"MODEL_KEY": KEY, "FORGE_HOME": str(folder / "home")}
        connections = {"work": connect(tracker, "work", environment, self.proxy.url)}
        table = {"tracker": "work", "repositories": self.repositories}
        if host:
            connections["code"] = connect(host, "code", environment)
            table |= {"code_host": "code", "tickets": [self.scope], "approvers": ["group:approvers"]}
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        quick = {} if repositories else QUICK_CHECKS
        self.table = wire_settings(wire, checks=quick, connections=connections, projects={"shop": table | project})
        self.configure(**settings or {})

    def configure(self, **overrides):
        if self.app:
            self.wait(self.services.close())
        self.table = merged(self.table, overrides)
        (self.folder / "settings.toml").write_text(tomlkit.dumps(self.table))
        self.app = Application(read_configuration(self.folder / "settings.toml"))
        self.app.require_coherent()
        self.services, self.store = self.app.services, self.app.services.store
        vars(self.services)["temporal"] = self.temporal

    def close(self):
        self.wait(self.services.close())
        self.store.database.engine.dispose()
        self.proxy.close()

    def file(self, title="Fix add", body="", labels=(), **options):
        self.key = self.tracker.open(self.scope, title, body, [*labels, MANAGED], **options)
        return self.settle()

    def say(self, text, by="lead"):
        self.tracker.say(self.key, text, by)
        return self.settle()

    def said(self, words):
        return self.tracker.said(self.key, words)

    def to_the_pull_request(self):
        self.file()
        self.say("/forge approve")
        (self.pull,) = self.host.pulls(self.repository)
        return self.pull

    def hint(self, key=None, source="webhook"):
        hint = Hint(kind="ticket", scope=scope_of(key or self.key), key=key or self.key)
        self.wait(self.store.inbox.receive([InboxItem(connection="work", source=source, hint=hint)]))

    def hear(self):
        self.wait(self.services.intake.poll("shop"))
        while self.wait(self.services.intake.drain()):
            pass

    def settle(self):
        """Hears what is new, and works until nothing more can be done."""
        self.hear()
        self.wait(self._fire_timers())
        while True:
            before = self._progress()
            self.deliver()
            self.work()
            if before == self._progress():
                return self.status()

    @property
    def states(self):
        return {each.state.spec.run_id: each.state for each in self.temporal.workflows.values()}

    def deliver(self):
        self.wait(self.services.outbox.drain())
        self.wait(self.services.outbox.deliveries.join())

    def work(self, until=None, kind="run_station"):
        """With `until`, it stops just before that step's station, or its first activity of that kind."""
        for workflow in list(self.temporal.workflows.values()):
            if self.wait(workflow.work(stop=lambda job: (job.step, job.name) == (until, kind))):
                return

    async def _fire_timers(self):
        for workflow in self.temporal.workflows.values():
            await workflow.fire_timers()

    def status(self):
        found = self.wait(self.store.runs.of_ticket(self.key))
        self.state = self.states[found[0].run_id] if found else None
        return self.state and self.wait(self.app.statuses.of(self.state))

    def timeline(self):
        return [each.text for each in self.wait(timeline_of(self.store, self.state.spec.run_id))]

    def effects(self):
        return self.wait(self.store.effects.of_run(self.state.spec.run_id))

    def prompts(self):
        return "\n".join(text_of(message) for request in self.wire.requests for message in request["messages"])

    def _progress(self):
        return [each.number for each in self.states.values()], self.wait(self.store.ledger.pending())
