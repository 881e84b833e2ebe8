"""The kernel driving real stations, store, git and sandbox in this process: all of Forge but Temporal."""

from datetime import UTC, datetime
from itertools import count

from adapters.git import source
from catalog import library
from contracts.commands import Command
from contracts.run import Authority
from contracts.settings import Settings
from forge.local.status import current_status
from runs.create import find_toolchain
from tests.support.common import merged, wire_settings
from tests.support.runs import define, first_event
from views.status import artifacts_of
from views.transcript import entries_of
from worker import Services
from workflows.kernel import steps
from workflows.kernel.decisions import advance
from workflows.kernel.fold import fold

IMPLEMENT_ONLY = 'implement = { uses = "implement", next = "end" }'


class Bench:
    def __init__(self, home, wire, runner):
        self.home, self.wire, self.wait = home, wire, runner.run
        self.table, self.services, self._ids = wire_settings(wire), None, count()
        self.configure()

    def configure(self, **overrides):
        self.close()
        self.table = merged(self.table, overrides)
        self.settings = Settings.model_validate(self.table)
        self.services = Services(self.settings, self.home)

    def close(self):
        if self.services:
            self.wait(self.services.close())
            self.services.store.database.engine.dispose()

    def start(self, repo, workflow="change", goal="Fix add", **spec):
        services = self.services
        definition = define(workflow) if "=" in workflow else library.load(library.locate(workflow), services.roles)
        repository = self.wait(source.inspect(str(repo), None)).repository
        authority = Authority(
            settings=self.wait(services.store.blobs.put(services.authority)),
            toolchain=self.wait(find_toolchain(self, repository, None)),
        )
        goal = self.wait(services.store.blobs.put(goal.encode()))
        event = first_event(definition, goal=goal, repository=repository, authority=authority, **spec)
        self.run_id, self.state, self.actions = event.body.spec.run_id, fold([event]), ()
        self.wait(services.store.runs.append(self.run_id, [event], "running"))
        self.feed(None)

    def run(self, repo, workflow="change", goal="Fix add", **spec):
        self.start(repo, workflow, goal, **spec)
        return self.drive()

    def resume(self, note=None, accept=False):
        digest = self.wait(self.services.store.blobs.put(self.services.authority))
        authority = self.state.authority.but(settings=digest) if accept else None
        return self.command("resume", text=note, authority=authority)

    def command(self, name, **fields):
        self.feed(Command(id=f"{name}-{next(self._ids)}", name=name, actor="tester", **fields))
        return self.drive()

    def feed(self, happening):
        self.state, events, self.actions = advance(self.state, happening, datetime.now(UTC))
        self.wait(self.services.store.runs.append(self.run_id, events, self.state.status))

    def drive(self):
        while self.actions:
            self.step()
        return self.wait(current_status(self, self.state))

    def step(self):
        name, effect = self.actions[0]
        if effect:
            self.feed(steps.after_effect(name, effect, self.wait(self.services.outside_activities().result_of(effect))))
        else:
            call = steps.project(self.state, name)
            self.feed(steps.reduce(call, self.wait(self.services.station_activities().attempt(call))))

    def messages(self, role=None):
        async def read():
            return [entry.message async for entry in entries_of(self.services.store.journals, self.run_id)]

        return [message for message in self.wait(read()) if role in (None, message.role)]

    def results(self):
        return [message.text for message in self.messages("tool")]

    def notes(self):
        return [message.text for message in self.messages("note")]

    def artifact(self, name):
        return self.wait(self.services.store.blobs.get(artifacts_of(self.state)[name])).decode()
