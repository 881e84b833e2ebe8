from dataclasses import replace

import pytest

from catalog.nodes import NODES
from contracts.errors import InvariantViolation
from contracts.events import Reduction
from contracts.facts import Delivery, Facts
from contracts.station import StationResult
from tests.support.runs import NOW, define, first_event
from workflows import steps
from workflows.fold import fold
from workflows.kernel import advance


def started(node):
    return advance(fold([first_event(define(f'a = {{ uses = "{node}", next = "end" }}'))]), None, NOW).state


@pytest.mark.parametrize(
    ("reduction", "message"),
    [
        (Reduction(outcome="changed", writes=Facts(delivery=Delivery(branch="b", commit="c"))), "owns, not delivery"),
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
