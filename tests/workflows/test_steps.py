from dataclasses import replace

import pytest

from catalog import library
from catalog.graph.includes import for_repositories
from catalog.nodes import NODES
from contracts.commands import parse_command
from contracts.errors import InvariantViolation
from contracts.events import Reduction, StepBlocked, StepReported
from contracts.facts import DeliveredBranch, Facts
from contracts.run import Pause
from contracts.station import StationResult
from tests.support.runs import DIGEST, NOW, define, first_event
from workflows.kernel import steps
from workflows.kernel.decisions import advance
from workflows.kernel.fold import fold


def started(node):
    return advance(fold([first_event(define(f'a = {{ uses = "{node}", next = "end" }}'))]), None, NOW).state


@pytest.mark.parametrize(
    ("reduction", "message"),
    [
        (
            Reduction(outcome="changed", writes=Facts(delivery=DeliveredBranch(branch="b", commit="c"))),
            "owns, not delivery",
        ),
        (Reduction(outcome="approved"), "has no outcome 'approved'"),
    ],
)
def test_a_reducer_cannot_go_beyond_its_node(monkeypatch, reduction, message):
    node = NODES["implement"]
    monkeypatch.setitem(NODES, "implement", replace(node, station=replace(node.station, reduce=lambda *_: reduction)))
    with pytest.raises(InvariantViolation, match=message):
        steps.reduce(steps.project(started("implement"), "a"), StationResult(outcome={"snapshot": None, "summary": ""}))


def test_delivery_checks_at_run_time_that_the_tree_is_verified():
    with pytest.raises(InvariantViolation, match="needs the current tree to be verified"):
        steps.project(started("deliver_branch"), "a")


@pytest.mark.parametrize("answer", ["waive", "approve"])
def test_leave_holds_only_in_the_repository_that_asked_for_it(monkeypatch, answer):
    monkeypatch.setattr(steps, "_require_preconditions", lambda *_: None)  # the steps before leave no facts
    definition = for_repositories(library.read(library.locate("task")), ["b"])
    spec = first_event(definition).body.spec
    authority = spec.authority.but(other_recipes={"b": spec.authority.recipe})
    state = advance(
        fold([first_event(definition, others={"b": spec.repository}, authority=authority)]), None, NOW
    ).state

    def copies(node):
        return {definition.steps[name].repository: name for name in running if definition.steps[name].uses == node}

    while (running := state.in_status("running")) and len(verifying := copies("verify")) < 2:
        name = next(name for name in running if name not in verifying.values())
        result = Reduction(outcome=NODES[definition.steps[name].uses].outcomes[0])
        state = advance(state, StepReported(step=name, result=result), NOW).state
    pause = Pause(kind="blocked", message="May I?", subject=DIGEST, waivable={"tests": ("exit status 1",)})
    state = advance(state, StepBlocked(step=verifying["b"], pause=pause), NOW).state
    state = advance(state, parse_command({"id": "1", "name": answer, "check": "tests"}), NOW).state

    calls = {each: steps.project(state, name) for each, name in verifying.items()}
    assert {each: len([*call.request["waivers"], *call.approved]) for each, call in calls.items()} == {None: 0, "b": 1}
