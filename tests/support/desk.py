"""Tickets with all of Forge but Temporal: intake, outbox, kernel, stations and journal take turns in this process."""

from datetime import UTC, datetime
from types import SimpleNamespace

import tomlkit
from temporalio.client import WorkflowExecutionStatus

from contracts.errors import BadInput, Held, NeedsPerson
from contracts.run import Admission
from contracts.tickets.labels import MANAGED
from contracts.tickets.observations import InboxItem
from contracts.tickets.providers import Hint, scope_of
from forge.configuration import read_configuration
from forge.local.status import current_status
from forge.session import Session
from tests.support.common import KEY, merged, wire_settings
from tests.support.lossy import Proxy
from tests.support.repos import CALCULATOR
from tests.support.team import Replies
from tickets.admission import Doorman
from tickets.outbox import Outbox
from views.timeline import timeline_of
from workflows.kernel import steps
from workflows.kernel.decisions import advance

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


class _Offline(Session):
    async def connect(self):
        return None


class Desk:
    def __init__(
        self, folder, wire, runner, monkeypatch, tracker, host=None, repositories=None, settings=None, **project
    ):
        self.tracker, self.host, self.wire, self.wait, self.folder = tracker, host or tracker, wire, runner.run, folder
        self.model = wire.otherwise = Replies()
        self.repositories = [self.host.repository(*each) for each in (repositories or {"shop": CALCULATOR}).items()]
        self.repository = self.repositories[0]
        self.scope = "SHOP" if tracker.kind == "jira" else self.repository
        self.proxy, self.session, self.states = Proxy(tracker.url), None, {}
        environment = {"MODEL_KEY": KEY, "FORGE_HOME": str(folder / "home")}
        connections = {"work": connect(tracker, "work", environment, self.proxy.url)}
        table = {"tracker": "work", "repositories": self.repositories}
        if host:
            connections["code"] = connect(host, "code", environment)
            table |= {"code_host": "code", "tickets": [self.scope], "approvers": ["group:approvers"]}
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        quick = {} if repositories else {"commands": [["grep", "-q", "+", "calc.py"]]}
        self.table = wire_settings(wire, checks=quick, connections=connections, projects={"shop": table | project})
        self.configure(**settings or {})

    def configure(self, **overrides):
        if self.session:
            self.wait(self.services.close())
        self.table = merged(self.table, overrides)
        (self.folder / "settings.toml").write_text(tomlkit.dumps(self.table))
        self.session = _Offline(read_configuration(self.folder / "settings.toml"))
        self.session.require_coherent()
        self.services, self.store = self.session.services, self.session.services.store
        self.outbox = Outbox(self.store, self.services.notifier, self._client, "forge")
        self.stations, self._told = self.services.station_activities(), {}

    def close(self):
        self.wait(self.services.close())
        self.store.database.engine.dispose()
        self.proxy.__exit__()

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
        while True:
            before = self._progress()
            self.wait(self.outbox.drain())
            self.work()
            if before == self._progress():
                return self.status()

    def work(self, until=None):
        for run_id in list(self.states):
            stuck = set()
            while actions := [each for each in self.wait(self._feed(run_id, None)) if each.step not in stuck]:
                if actions[0].step == until:
                    return
                happening = self.wait(self._perform(self.states[run_id], *actions[0]))
                self.wait(self._feed(run_id, happening))
                stuck |= set() if happening else {actions[0].step}
            if self._told.get(run_id) != self.states[run_id].number:
                try:
                    self.wait(self.services.notifier.announce(run_id))
                    self._told[run_id] = self.states[run_id].number
                except Held:
                    pass

    def status(self):
        found = self.wait(self.store.runs.of_ticket(self.key))
        self.state = self.states[found[0].run_id] if found else None
        return self.state and self.wait(current_status(self.session, self.state))

    def timeline(self):
        return [each.text for each in self.wait(timeline_of(self.store, self.state.spec.run_id))]

    def effects(self):
        return self.wait(self.store.effects.of_run(self.state.spec.run_id))

    def prompts(self):
        return "\n".join(message["content"] or "" for request in self.wire.requests for message in request["messages"])

    def _progress(self):
        return [each.number for each in self.states.values()], self.wait(self.store.ledger.pending())

    async def _perform(self, state, step, effect):
        if effect:
            result = await self.services.outside_activities().result_of(effect)
            return None if result.wait else steps.after_effect(step, effect, result)
        result = await self.stations.attempt(call := steps.project(state, step))
        return None if result.wait else steps.reduce(call, result)

    async def _feed(self, run_id, happening):
        self.states[run_id], events, actions = advance(self.states[run_id], happening, datetime.now(UTC))
        if events:
            await self.store.runs.append(run_id, events, self.states[run_id].status)
        return actions

    # In Temporal's place

    async def _client(self):
        return self

    async def start_workflow(self, _, ticket, *, id, **options):
        try:
            await Doorman(self.session).admit(Admission(**dict(ticket), run_id=ticket.label.run_id, workflow_id=id))
        except (BadInput, NeedsPerson):
            return
        self.states[ticket.label.run_id] = await self.session.stored_state(ticket.label.run_id)

    def get_workflow_handle(self, workflow_id):
        run_id = workflow_id.removeprefix("forge-")

        async def describe(**options):
            return SimpleNamespace(status=WorkflowExecutionStatus["RUNNING" if run_id in self.states else "FAILED"])

        return SimpleNamespace(describe=describe, signal=lambda name, command: self._feed(run_id, command))
