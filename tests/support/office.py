"""A Forge with two projects and no worker, whose runs are written straight to its store."""

import re
from datetime import UTC, datetime, timedelta

import tomlkit
from fastapi.testclient import TestClient

from adapters.store import schema
from adapters.store.reporting.periods import period_of
from contracts import events
from contracts.effects import Comment, Effect
from contracts.gates import DecisionGate, WatchGate
from contracts.run import Pause
from contracts.tickets.providers import Place
from forge.application import Application
from forge.configuration import read_configuration
from forge.operators import OperatorDirectory
from forge.server.gateway.app import create_app
from tests.support.bench import IMPLEMENT_ONLY
from tests.support.common import merged
from tests.support.console import TOKEN
from tests.support.runs import DIGEST, define, first_event
from workflows.kernel.fold import fold

SETTINGS = {
    "version": 1,
    "connections": {"work": {"kind": "gitea", "base_url": "http://127.0.0.1:1", "token_env": "WORK_TOKEN"}},
    "projects": {name: {"tracker": "work", "repositories": [f"acme/{name}"]} for name in ("shop", "till")},
}
STEP = "implement"
LOST_WORDS = "These words were lost on the way."
_DEFINITION = define(IMPLEMENT_ONLY)


def at_a_gate(question="Approve the plan", answers=("approve",)):
    outcomes = dict.fromkeys(answers, "done")
    return _waiting(DecisionGate(question=question, artifact="plan", digest=DIGEST, outcomes=outcomes))


def watching(waits_for, question):
    return _waiting(WatchGate(question=question, artifact="pr", digest=DIGEST, label="pending", waits_for=waits_for))


def _waiting(gate):
    reported = events.StepReported(step=STEP, result=events.Reduction(gate=gate))
    return [events.StepStarted(step=STEP), reported, events.GateOpened(step=STEP), events.RunWaiting(reason="Waits.")]


def paused(message, kind="blocked"):
    blocked = events.StepBlocked(step=STEP, pause=Pause(kind=kind, message=message))
    return [events.StepStarted(step=STEP), blocked, events.RunPaused(reason=message)]


def ended(status):
    step = events.StepEnded(step=STEP, status="cancelled")
    return [events.StepStarted(step=STEP), step, events.RunEnded(status=status)]


class Office:
    def __init__(self, folder, runner, monkeypatch):
        monkeypatch.setenv("FORGE_HOME", str(folder / "home"))
        self.wait = runner.run
        self.settings_file = folder / "settings.toml"
        self.configure()
        self.store = self.app.services.store

    def configure(self, **overrides):
        self.settings_file.write_text(tomlkit.dumps(merged(SETTINGS, overrides)))
        self.app = Application(read_configuration(self.settings_file))
        self._gateway = None

    @property
    def directory(self):
        return OperatorDirectory(self.store.operators, self.store.sign_ins, self.app.settings)

    def operator(self, name, role, *projects):
        """Returns the token."""
        return self.wait(self.directory.add(name, role, projects))

    def client(self, token=None):
        """With a token, it is signed in to the console and sends it to the API. Its `key` goes with each form."""
        self._gateway = self._gateway or create_app(self.app, TOKEN)
        client = TestClient(self._gateway)
        if token:
            front = client.post("/sign-in", data={"token": token})
            client.key = form_key(front)
            client.headers["Authorization"] = f"Bearer {token}"
        return client

    def run(self, goal, history=(), *, hours_ago=0, **spec):
        at = datetime.now(UTC) - timedelta(hours=hours_ago)
        digest = self.wait(self.store.blobs.put(goal.encode()))
        first = first_event(_DEFINITION, **{"title": goal.splitlines()[0], "goal": digest, "project": "shop", **spec})
        bodies = [first.body, *history]
        story = [events.Event(number=number, at=at, body=body) for number, body in enumerate(bodies, start=1)]
        self.wait(self.store.runs.append(first.body.spec.run_id, story, fold(story).status))
        return first.body.spec.run_id

    def add(self, run_id, body, status):
        number = len(self.wait(self.store.runs.events(run_id))) + 1
        event = events.Event(number=number, at=datetime.now(UTC), body=body)
        self.wait(self.store.runs.append(run_id, [event], status))

    def spend(self, run_id, cost, days_ago=0):
        figures = {**dict.fromkeys(schema.COUNTERS, 0), "calls": 1, "input_tokens": 1000, "cost_usd": cost}
        figures["unpriced_calls"] = int(cost is None)
        period = period_of(datetime.now(UTC) - timedelta(days=days_ago))
        with self.store.database.transaction() as connection:
            connection.execute(
                schema.model_usage.insert(), {"run_id": run_id, "model": "m", "period": period, **figures}
            )

    def refused_comment(self, run_id, evidence="403 Forbidden"):
        """Returns the effect's key."""
        return self.wait(failed_comment(self.store, run_id, Place(connection="work", key="a/b#1"), evidence)).effect.key


async def failed_comment(store, run_id, place, evidence="No reply.", *, in_doubt=False):
    """Returns the effect's record."""
    text = await store.blobs.put(LOST_WORDS.encode())
    comment = Comment(operation="comment", subject="notice", place=place, text=text)
    effect = Effect(key=f"{run_id}:2:notice", run_id=run_id, step=None, intent=comment)
    await store.effects.intend(effect)
    lease, record = await store.effects.lease(effect.key, 60)
    status = "indeterminate" if in_doubt else "failed"
    await store.effects.conclude(effect.key, lease, status, evidence, None, in_doubt=in_doubt)
    return record


def form_key(response):
    return re.search('name="key" value="(.*?)"', response.text)[1]
