"""The workflow's driver on real stations, store, git and sandbox in this process: all of Forge but Temporal."""

from itertools import count

from adapters.git import source
from catalog import library
from contracts.commands import parse_command
from contracts.run import Authority
from contracts.settings import Settings
from tests.support.common import merged, wire_settings
from tests.support.in_process import EXECUTION
from tests.support.runs import define, first_event
from tests.support.stepped import SteppedWorkflow
from views.status import artifacts_of
from views.stored_status import stored_status
from views.transcript import entries_of
from worker import Services
from workflows.kernel import steps
from workflows.kernel.fold import fold

IMPLEMENT_ONLY = 'implement = { uses = "implement", next = "end" }'


class Bench:
    def __init__(self, home, wire, runner, **settings):
        self.home, self.wire, self.wait = home, wire, runner.run
        self.table, self.services, self._ids = wire_settings(wire), None, count()
        self.configure(**settings)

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
            recipe=self.wait(services.recipes.unsettled(repository)),
        )
        authority = authority.but(other_recipes=dict.fromkeys(spec.get("others", ()), authority.recipe))
        goal = self.wait(services.store.blobs.put(goal.encode()))
        event = first_event(definition, goal=goal, repository=repository, authority=authority, **spec)
        self.run_id = event.body.spec.run_id
        self.wait(services.store.runs.append(self.run_id, [event], "running"))

        async def begin():
            self.workflow = SteppedWorkflow(fold([event]), lambda: self.services)

        self.wait(begin())
        self.next_job()

    @property
    def state(self):
        return self.workflow.state

    def run(self, repo, workflow="change", goal="Fix add", **spec):
        self.start(repo, workflow, goal, **spec)
        return self.drive()

    def resume(self, note=None, accept=False):
        digest = self.wait(self.services.store.blobs.put(self.services.authority))
        authority = self.state.authority.but(settings=digest) if accept else None
        return self.command("resume", text=note, authority=authority)

    def command(self, name, **fields):
        self.send(name, **fields)
        return self.drive()

    def send(self, name, **fields):
        async def signal():
            self.workflow.signal(
                parse_command({"id": f"{name}-{next(self._ids)}", "name": name, "actor": "tester", **fields})
            )

        self.wait(signal())
        self.next_job()

    def drive(self):
        self.wait(self.workflow.work())
        return self.wait(stored_status(self.services.store, self.state))

    def next_job(self):
        """Records what is due, and returns the station or the effect that would run next."""
        return self.wait(self.workflow.work(stop=lambda job: True))

    def step(self):
        self.wait(self.workflow.run(self.next_job()))
        self.next_job()

    def attempt(self, step):
        """One more attempt at a running step, as another worker would make it."""
        return self.services.steps.run(steps.project(self.state, step), EXECUTION, lambda: None)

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
