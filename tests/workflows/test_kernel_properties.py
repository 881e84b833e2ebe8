"""Seeded walks of a fan-out, with any station result and any command at any moment."""

from collections import Counter
from random import Random

import pytest

from catalog.graph.includes import for_repositories
from contracts import events
from contracts.commands import PullTarget, Resume, Retry, parse_command
from contracts.events import Event, Reduction
from contracts.gates import DecisionGate, WatchGate
from contracts.run import FINISHED, Pause
from runs.steps import controls
from tests.support.runs import DIGEST, NOW, define, first_event
from workflows.kernel import policy
from workflows.kernel.decisions import advance
from workflows.kernel.fold import fold

SEEDS = range(25)
FAN_OUT = 'fan_out = { group = "build", max_parallel = 2 }'
DEFINITION = for_repositories(
    define(f"""
    gate = {{ uses = "approval_gate", on = {{ approved = "work", revise = "gate" }} }}
    work = {{ uses = "implement", attempts = 2, next = "follow", {FAN_OUT} }}
    follow = {{ uses = "await_merge", on = {{ ci_failed = "work", merged = "end" }}, {FAN_OUT} }}
    """),
    ["b"],
)
ASKS = DecisionGate(
    question="Yes?",
    artifact="plan",
    digest=DIGEST,
    outcomes={"approve": "approved", "revise": "revise"},
    takes_questions=True,
)
WATCHES = WatchGate(question="CI", artifact="pull-request", digest=DIGEST)
RESULTS = {
    "approval_gate": [Reduction(gate=ASKS)],
    "await_merge": [*[Reduction(gate=WATCHES)] * 4, Reduction(outcome="ci_failed"), Reduction(outcome="merged")],
}
# How likely each command is. Any may come at any moment, but those that fit the position come more often.
ANY_MOMENT = dict.fromkeys(("approve", "revise", "ask", "resume", "steer"), 1) | {"cancel": 0.3}
AT_A_GATE = {"approve": 20, "ask": 8, "pause": 3, "retry": 1}
WHILE_PAUSED = {"resume": 10, "retry": 20, "pause": 1}
OTHERWISE = {"pause": 10, "retry": 3, "refresh": 5}


class RandomWalk:
    def __init__(self, seed):
        self.random = Random(seed)
        spec = first_event(DEFINITION).body.spec
        authority = spec.authority.but(other_recipes={"b": spec.authority.recipe})
        bound = self.random.randint(1, 3)
        first = first_event(DEFINITION, others={"b": spec.repository}, authority=authority, max_parallel_nodes=bound)
        self.history, self.state, self.agent = [first], fold([first]), controls.ControlState()
        self.agent.take(first)
        self.feed(None)
        for _ in range(50):
            running = self.state.in_status("running")
            if running and self.random.random() < 0.5:
                self.feed(self.result_of(self.random.choice(running)))
            elif self.state.status not in FINISHED:
                self.feed(self.command())

    def result_of(self, step):
        if self.state.cancelling:
            return events.StepEnded(step=step, status="cancelled")
        node = DEFINITION.steps[step].uses
        if node == "implement" and self.agent.paused_by:
            return events.StepBlocked(step=step, pause=Pause(kind="paused", message="Paused."))
        results = [
            events.StepReported(step=step, result=each) for each in RESULTS.get(node, [Reduction(outcome="done")])
        ]
        troubles = [
            events.StepErred(step=step, message="It broke."),
            events.StepBlocked(step=step, pause=Pause(kind="budget", message="Spent.")),
        ]
        return self.random.choice(troubles if self.random.random() < 0.15 else results)

    def command(self):
        fitting = WHILE_PAUSED if self.state.pauses else AT_A_GATE if self.state.decision_gates else OTHERWISE
        weights = ANY_MOMENT | fitting
        (name,) = self.random.choices(list(weights), list(weights.values()))
        step = self.random.choice([None, None, None, *self.state.in_status("waiting", "blocked")])
        text = "Words." if name in ("revise", "ask", "steer") else None
        return parse_command({"id": str(len(self.history)), "name": name, "step": step, "text": text})

    def feed(self, received):
        self.state, recorded, _ = advance(self.state, received, NOW)
        self.history += recorded
        for event in recorded:
            self.agent.take(event)
        running = self.state.in_status("running")
        assert running or self.state.status != "running", "a run that is running has work to do"
        if running:
            assert bool(self.agent.paused_by) == bool(self.state.halt), "agents are paused exactly when the kernel is"
        if isinstance(received, Resume | Retry) and not received.step and recorded[0].body.kind == "command_accepted":
            assert not self.state.halt, "an accepted resume or retry ends the run's pause"


@pytest.fixture(scope="module")
def walks():
    return [RandomWalk(seed) for seed in SEEDS]


def stored(history):
    return [Event.model_validate_json(event.model_dump_json()) for event in history]


def test_every_walk_keeps_the_invariants_and_folds_back_to_its_state(walks):
    assert all(fold(stored(walk.history)) == walk.state for walk in walks)


def test_the_walks_reach_gates_pauses_retries_and_both_repositories(walks):
    bodies = [event.body for walk in walks for event in walk.history]
    targets = Counter((each.command.name, each.target.kind) for each in bodies if each.kind == "command_accepted")
    wanted = [("approve", "gate"), ("ask", "gate"), ("pause", "run"), ("retry", "pause"), ("retry", "pull_request")]
    assert min(targets[each] for each in wanted) >= 3, targets
    assert {each.step for each in bodies if each.kind == "gate_woken"} == {"follow", "follow-b"}
    assert {each.step for each in bodies if each.kind == "step_blocked"} >= {"work", "work-b"}
    assert {walk.state.status for walk in walks} >= {"completed", "cancelled"}


def test_commands_stored_without_a_target_fold_to_the_same_state(walks):
    def without_target(event):
        return event.but(body=event.body.but(target=None)) if event.body.kind == "command_accepted" else event

    assert all(fold(map(without_target, walk.history)) == walk.state for walk in walks)


def test_the_fold_follows_the_recorded_target_and_asks_no_rule(walks, monkeypatch):
    monkeypatch.setattr("workflows.kernel.fold.original_target", None)
    monkeypatch.setattr("workflows.kernel.state.State.is_held", None)
    monkeypatch.setattr("workflows.kernel.state.State.can_resume", None)
    assert all(fold(walk.history) == walk.state for walk in walks)


@pytest.mark.parametrize(
    ("any_retry_frees_agents", "broken"), [(True, "agents are paused exactly when"), (False, "ends the run's pause")]
)
def test_the_walks_catch_a_retry_that_is_accepted_under_a_pause(monkeypatch, any_retry_frees_agents, broken):
    of_resume = policy._of_resume

    def accepting(state, command):
        is_for_pull = isinstance(command, Retry) and not command.step and policy.is_for_pull_request(state, command)
        return PullTarget() if is_for_pull else of_resume(state, command)

    monkeypatch.setattr(policy, "_of_resume", accepting)
    if any_retry_frees_agents:
        monkeypatch.setattr(controls, "ends_run_pause", lambda target: True)
    with pytest.raises(AssertionError, match=broken):
        for seed in SEEDS:
            RandomWalk(seed)
