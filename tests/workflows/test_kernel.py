from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from catalog import library
from catalog.roles import GRANTS
from contracts import events
from contracts.commands import parse_command
from contracts.conversation import Usage
from contracts.errors import InvariantViolation
from contracts.events import Event, Reduction
from contracts.run import FINISHED, Pause
from tests.support.runs import NOW, define, first_event
from views.status import status_of
from workflows.kernel.decisions import advance
from workflows.kernel.fold import evolve, fold
from workflows.kernel.step_state import LiveStep

FORK = """
a = { uses = "x", next = ["b", "c", "d"] }
b = { uses = "x", next = "join" }
c = { uses = "x", next = "join" }
d = { uses = "x", next = "join" }
join = { uses = "x", join = "all", next = "end" }
"""


class Walk:
    def __init__(self, steps, **spec):
        self.history = [first_event(define(steps) if isinstance(steps, str) else steps, **spec)]
        self.state = fold(self.history)
        self.feed(None)

    def feed(self, happening):
        self.state, recorded, actions = advance(self.state, happening, NOW)
        self.history += recorded
        self.working = [action.step for action in actions]
        return self

    def done(self, *steps, outcome="completed"):
        for step in steps:
            self.feed(events.StepReported(step=step, result=Reduction(outcome=outcome)))
        return self

    def err(self, step):
        return self.feed(events.StepErred(step=step, message="it broke"))

    def block(self, step, kind="budget"):
        return self.feed(events.StepBlocked(step=step, pause=Pause(kind=kind, message=f"{step} needs you")))

    def command(self, name, **fields):
        return self.feed(parse_command({"id": str(len(self.history)), "name": name, **fields}))


def test_an_outcome_takes_its_own_edge_and_others_take_next():
    steps = 'a = { uses = "x", on = { odd = "b" }, next = "end" }\nb = { uses = "x", next = "end" }'
    assert Walk(steps).done("a", outcome="odd").working == ["b"]
    assert Walk(steps).done("a").state.status == "completed"


def test_a_join_waits_for_every_branch():
    walk = Walk(FORK).done("a")
    assert walk.working == ["b", "c", "d"]
    assert walk.done("d", "b").working == ["c"]
    assert walk.done("c").working == ["join"]


def test_steps_past_the_bound_queue():
    walk = Walk(FORK, max_parallel_nodes=2).done("a")
    assert (walk.working, walk.state.steps["d"].status) == (["b", "c"], "queued")
    assert walk.done("c").working == ["b", "d"]


def test_started_steps_are_joined_before_a_pause_is_reported():
    walk = Walk(FORK, max_parallel_nodes=2).done("a").block("b")
    assert (walk.state.status, walk.working) == ("running", ["c"])
    walk.done("c")
    assert (walk.state.status, walk.state.reason, walk.working) == ("awaiting_intervention", "b needs you", [])
    assert walk.state.steps["c"].status == "completed"
    assert walk.command("resume", text="try this").working == ["b", "d"]
    assert list(walk.state.steps["b"].notes.values()) == ["try this"]


def test_a_step_gets_its_attempts_then_pauses_and_a_resume_renews_them():
    walk = Walk('a = { uses = "x", attempts = 2, next = "end" }').err("a")
    assert (walk.working, walk.state.steps["a"].attempt) == (["a"], 2)
    assert walk.err("a").state.reason == "Step 'a' failed: it broke"
    assert walk.command("resume").err("a").done("a").state.status == "completed"


@pytest.mark.parametrize(
    ("edges", "follows", "ending"),
    [
        ('next = "b", on_failure = "c"', ["c"], "failed"),
        ('next = "b", always = "c"', ["c"], "failed"),
        ('next = "b", optional = true', ["b"], "completed"),
        ('next = "b", always = "c", optional = true', ["b", "c"], "completed"),
    ],
)
def test_edges_taken_on_failure(edges, follows, ending):
    walk = Walk(
        f'a = {{ uses = "x", {edges} }}\nb = {{ uses = "x", next = "end" }}\nc = {{ uses = "x", next = "end" }}'
    )
    assert walk.err("a").working == follows
    assert walk.done(*follows).state.status == ending


def test_an_optional_step_gives_way_when_blocked_but_not_when_the_budget_is_spent():
    steps = 'a = { uses = "x", optional = true, next = "end" }'
    assert Walk(steps).block("a", "blocked").state.status == "completed"
    assert Walk(steps).block("a", "budget").state.status == "awaiting_intervention"


def test_a_loop_pauses_at_its_bound_and_a_resume_allows_as_many_again():
    walk = Walk('a = { uses = "x", max_visits = 2, on = { again = "a" }, next = "end" }')
    for visits in (3, 5):
        walk.done("a", "a", outcome="again")
        assert (walk.state.pauses[0].kind, walk.state.steps["a"].visit) == ("loop_bound", visits)
        walk.command("resume")
    assert walk.done("a").state.status == "completed"


def test_cancel_waits_for_running_steps_and_starts_nothing():
    walk = Walk(FORK, max_parallel_nodes=2).done("a").command("cancel")
    assert (walk.state.status, walk.working) == ("running", [])
    walk.done("b").feed(events.StepEnded(step="c", status="cancelled"))
    assert walk.state.status == "cancelled"
    assert [walk.state.steps[name].status for name in "bcd"] == ["completed", "cancelled", "cancelled"]


def test_a_paused_run_can_be_cancelled():
    assert Walk(FORK).block("a").command("cancel").state.status == "cancelled"


def test_a_refused_command_is_recorded_and_never_acts_later():
    walk = Walk(FORK).command("resume", id="early")
    assert walk.history[-1].body.reason == "the run is not paused"
    recorded = len(walk.block("a").history)
    walk.command("resume", id="early")
    assert (walk.state.status, len(walk.history)) == ("awaiting_intervention", recorded)


@pytest.mark.parametrize(
    ("build", "invariant"),
    [
        (lambda state: Event(number=0, at=NOW, body=events.StepStarted(step="a")), "event numbers start at 1"),
        (lambda state: Event(number=1, at=NOW, body=events.StepStarted(step="a")), "first event, and no other"),
        (lambda state: evolve(state, Event(number=9, at=NOW, body=events.RunPaused(reason=""))), "no gaps"),
        (
            lambda state: evolve(state, Event(number=3, at=NOW - timedelta(1), body=events.RunPaused(reason=""))),
            "never goes back",
        ),
        (lambda state: advance(state, events.StepStarted(step="a"), NOW), "needs a step that is queued"),
        (lambda state: advance(state, events.RunEnded(status="completed"), NOW), "every started step is joined"),
        (lambda state: state.with_step("a", failures=-1), "counts are never negative"),
        (lambda state: Usage(input_tokens=-1), "never negative"),
    ],
)
def test_invariants_hold_at_construction(build, invariant):
    with pytest.raises(InvariantViolation, match=invariant):
        build(Walk(FORK).state)


@given(st.data(), st.integers(1, 3))
def test_any_order_of_happenings_folds_back_to_the_same_state_and_never_wedges(data, bound):
    walk = Walk(library.load(library.locate("project-review"), GRANTS), max_parallel_nodes=bound)
    for _ in range(40):
        running = walk.state.in_status("running")
        assert running or walk.state.status != "running"
        if walk.state.status in FINISHED:
            break
        move = data.draw(st.sampled_from(["done"] * 12 + ["err", "block", "resume", "resume", "cancel"]))
        if move in ("resume", "cancel"):
            walk.command(move)
        elif running:
            getattr(walk, move)(data.draw(st.sampled_from(running)))
    stored = [Event.model_validate_json(event.model_dump_json()) for event in walk.history]
    assert fold(stored) == walk.state


def test_a_command_ends_only_the_pause_that_it_names():
    walk = Walk(FORK).done("a").done("d").block("b").block("c")
    walk.command("retry", artifact="0" * 64)
    assert walk.history[-1].body.reason.startswith("that is not where the run is now paused")
    walk.command("retry", step="c", artifact=walk.state.steps["c"].pause.digest, text="For c.")
    assert {name: list(step.notes.values()) for name, step in walk.state.steps_of(LiveStep).items() if step.notes} == {
        "c": ["For c."]
    }
    assert (walk.state.status, list(walk.state.pauses_by_step)) == ("awaiting_intervention", ["b"])
    assert walk.command("resume").working == ["b", "c"]


def test_an_approval_of_one_step_neither_approves_nor_declines_another():
    walk = Walk(FORK).done("a").done("d")
    for step in "bc":
        walk.feed(events.StepBlocked(step=step, pause=Pause(kind="approval", message="May I?", subject=step * 64)))
    assert walk.command("approve").history[-1].body.reason == "several steps ask for approval; name one: b, c"
    walk.command("approve", step="c")
    assert (walk.state.approved, list(walk.state.pauses_by_step)) == (((None, "c" * 64),), ["b"])


def test_a_pause_with_the_same_words_is_another_pause():
    walk = Walk(FORK).block("a")
    first = walk.state.pauses[0].digest
    assert walk.command("resume", artifact=first).block("a").command("resume", artifact=first).working == []


def test_a_pause_of_the_whole_run_is_one_pause_and_outlasts_a_steps_resume():
    walk = Walk(FORK).done("a").done("d").block("b").command("pause").block("c", "paused")
    assert list(walk.state.pauses_by_step) == [None, "b"]
    assert walk.command("resume", step="b").working == []
    assert walk.command("resume", artifact=walk.state.pauses[0].digest).working == ["b", "c"]


def test_one_step_cannot_be_resumed_while_others_have_yet_to_hear_a_pause():
    spec = first_event(define(FORK)).body.spec
    steps = {**spec.definition.steps, "b": spec.definition.steps["b"].but(fan_out={"group": "all", "max_parallel": 2})}
    authority = spec.authority.but(other_recipes={"other": spec.authority.recipe})
    walk = Walk(spec.definition.but(steps=steps), others={"other": spec.repository}, authority=authority)
    walk.done("a").done("d").block("b")
    walk.command("pause").command("retry", step="b")
    assert walk.history[-1].body.reason.startswith("the run is still pausing")
    assert status_of(walk.state, ()).held == "It pauses once the work in flight has stopped."
    assert status_of(walk.state, ()).reason == "Paused by an operator.\n\nAt b: b needs you"
    assert walk.command("resume").state.halt is None


def test_a_step_that_is_not_paused_is_refused_with_what_to_say():
    walk = Walk(FORK).done("a").done("c", "d").block("b").command("retry", step="c")
    assert walk.history[-1].body.reason == "that step has no pause of its own; choose from: b"
    walk = Walk(FORK).command("pause").block("a", "paused").command("retry", step="a")
    assert walk.history[-1].body.reason == "it is the whole run that is paused, so name no step"


def test_a_waiver_is_for_one_pause():
    walk = Walk(FORK).done("a").done("d")
    for step in "bc":
        walk.feed(events.StepBlocked(step=step, pause=Pause(kind="blocked", message="", waivable={"tests": (step,)})))
    assert walk.command("waive", check="tests").history[-1].body.reason.endswith("on that check; name one: b, c")
    assert [each.failures for each in walk.command("waive", check="tests", step="c").state.waivers] == [("c",)]
