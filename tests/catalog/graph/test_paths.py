"""Generated graphs, walked by the real kernel and judged by checkers that share nothing with the validator."""

import random
from collections import Counter

import pytest

from catalog import library
from catalog.graph.includes import for_repositories
from catalog.graph.validation import find_problems
from catalog.nodes import NODES
from catalog.roles import GRANTS
from contracts import events
from contracts.definition import Definition
from contracts.errors import InvariantViolation
from contracts.run import FINISHED
from tests.support.runs import NOW, first_event
from workflows.kernel.decisions import advance
from workflows.kernel.fold import fold

KINDS = {
    "implement": {},
    "verify": {},
    "deliver_branch": {},
    "has_change": {},
    "write_artifact": {"kind": "plan"},
    "approval_gate": {"artifact": "plan"},
}
SPINE = ["write_artifact", "approval_gate", "implement", "verify", "deliver_branch"]


def generate(dice):
    """A sound spine with extra steps and edges thrown in, so that many graphs are sound and many only nearly."""
    nodes = SPINE[dice.choice([0, 0, 2]) :]
    for _ in range(dice.randint(0, 3)):
        nodes.insert(dice.randint(0, len(nodes)), dice.choice([*KINDS, "has_change", "has_change"]))
    names = [f"s{number}" for number in range(len(nodes))]
    steps = {}
    for index, (name, node) in enumerate(zip(names, nodes, strict=True)):
        following = [*names, "end"][index + 1]

        def edge(following=following):
            anywhere = dice.choice([*names, "end"])
            return dice.choices([[following], [anywhere], [following, anywhere]], [8, 1, 1])[0]

        step = {
            "uses": node,
            "with": KINDS[node],
            "on": {outcome: edge() for outcome in NODES[node].outcomes},
            "max_visits": 3,
        }
        if node == "approval_gate":
            step["on"]["revise"] = [dice.choice(names[: index + 1])]
        steps[name] = (
            step
            | dice.choices(
                [{}, {"on_failure": edge()}, {"always": edge()}, {"optional": True, "next": edge()}], [12, 1, 1, 1]
            )[0]
        )
    table = {"version": 1, "name": "generated", "revision": 1, "entry": "s0", "tickets": dice.random() < 0.5}
    definition = Definition.model_validate(table | {"steps": steps})
    joins = [name for name in names if len(definition.sources(name)) > 1 and dice.random() < 0.5]
    return definition.but(
        steps={name: step.but(join="all" if name in joins else None) for name, step in definition.steps.items()}
    )


def faults(definition):
    """Every order in which the steps can end, and every way, up to the visit counts."""
    start = advance(fold([first_event(definition, max_parallel_nodes=99)]), None, NOW).state
    stack, seen = [(start, False, False)], set()
    while stack:
        state, verified, approved = stack.pop()
        running = {name: definition.steps[name].uses for name in state.in_status("running")}
        position = (
            tuple(sorted(running)),
            tuple(step.arrivals for step in state.steps.values()),
            verified,
            approved,
            state.status,
        )
        if position in seen:
            continue
        seen.add(position)
        writers = [node for node in running.values() if node in ("implement", "verify")]
        checks = {
            "deadlock": "never heard from" in (state.reason or "") or (state.status == "running" and not running),
            "unverified delivery": "deliver_branch" in running.values() and (writers or not verified),
            "unapproved implementation": definition.tickets and writers and not approved,
            "two writers": len(writers) > 1,
        }
        yield from (fault for fault, found in checks.items() if found)
        for name, node in running.items() if state.status not in FINISHED else ():
            for outcome in (*NODES[node].outcomes, None):
                ending = (
                    events.StepReported(step=name, result=events.Reduction(outcome=outcome))
                    if outcome
                    else events.StepErred(step=name, message="")
                )
                now_verified = bool(outcome) if node == "verify" else verified and node != "implement"
                now_approved = (
                    outcome == "approved" if node == "approval_gate" else approved and node != "write_artifact"
                )
                try:
                    stack.append((advance(state, ending, NOW).state, now_verified, now_approved))
                except InvariantViolation:
                    yield "broken invariant"


@pytest.mark.slow
def test_no_accepted_graph_can_deadlock_or_get_round_a_policy():
    dice, accepted, caught = random.Random(5), [], Counter()
    for _ in range(1500):
        definition = generate(dice)
        if not find_problems(definition, GRANTS):
            accepted.append(definition)
            assert list(faults(definition)) == [], definition.canonical()
        elif caught.total() < 250:
            caught.update(set(faults(definition)))
    forks = [
        each
        for each in accepted
        if any(len(step.after(outcome)) > 1 for step in each.steps.values() for outcome in step.on)
    ]
    print(f"{len(accepted)} accepted, {len(forks)} with forks; among the refused the checkers found {dict(caught)}")
    assert len(accepted) > 100 and len(forks) > 10 and len(caught) == 5


def test_a_fan_out_keeps_to_its_bound_and_waits_for_every_repository(tmp_path):
    (tmp_path / "two.toml").write_text(
        library.locate("task").read_text().replace("max_parallel = 10", "max_parallel = 2")
    )
    definition = for_repositories(library.read(tmp_path / "two.toml"), ["b", "c", "d"])
    dice = random.Random(1)
    spec = first_event(definition).body.spec
    authority = spec.authority.but(other_recipes=dict.fromkeys("bcd", spec.authority.recipe))
    first = first_event(
        definition, max_parallel_nodes=9, others=dict.fromkeys("bcd", spec.repository), authority=authority
    )
    state = advance(fold([first]), None, NOW).state
    delivered, most = set(), 0
    while running := state.in_status("running"):
        most = max(most, sum(bool(definition.steps[name].fan_out) for name in running))
        step = definition.steps[name := dice.choice(running)]
        assert name != "build-all" or delivered == {None, "b", "c", "d"}
        delivered |= {step.repository} if step.uses == "deliver_branch" else set()
        state = advance(
            state, events.StepReported(step=name, result=events.Reduction(outcome=NODES[step.uses].outcomes[0])), NOW
        ).state
    assert (state.status, most, len(delivered)) == ("completed", 2, 4)
