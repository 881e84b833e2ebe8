"""The kernel: one pure function from a state and a happening to the next state and its actions.

The rules, in the order they are tried:

1. A step whose effects have all been applied ends, and takes the edges of its outcome.
2. A step that erred is tried again while it has attempts. Then it takes its failure edges, or blocks.
3. A cancelled run starts nothing, and ends once its working steps have been joined.
4. A run with a blocked step starts nothing, and pauses once its working steps have been joined.
5. Queued steps start in the order they were reached, up to the bound.
6. A run with nothing left to do ends.

It knows no node by name: topology lives in definitions alone.
"""

from datetime import datetime
from typing import NamedTuple

from contracts import events
from contracts.effects import Effect
from contracts.events import Event, Happening
from contracts.run import FINISHED, Command, Pause
from workflows.fold import evolve
from workflows.policy import judge
from workflows.state import WORKING, State

# An optional step that cannot do its own work fails instead of holding up the run.
_STEPS_OWN_TROUBLE = ("blocked", "refused", "repair_exhausted", "stuck")


class Action(NamedTuple):
    """Apply the effect if there is one, else run the step's station."""

    step: str
    effect: Effect | None = None


class Transition(NamedTuple):
    state: State
    events: tuple[Event, ...]
    actions: tuple[Action, ...]  # all that should now be under way, whether or not it already is


def advance(state: State, happening: Happening | Command | None, at: datetime) -> Transition:
    """With no happening, takes the decisions that are due: that is how a run begins."""
    recorded: list[Event] = []
    body = _admit(state, happening) or _decide(state)
    while body:
        recorded.append(Event(number=state.number + 1, at=max(at, state.at), body=body))
        state = evolve(state, recorded[-1])
        body = _decide(state)
    return Transition(state, tuple(recorded), _actions(state))


def _admit(state: State, happening: Happening | Command | None) -> Happening | None:
    if isinstance(happening, Command):
        return None if happening.id in state.command_ids else judge(state, happening)
    if isinstance(happening, events.StepBlocked) and happening.pause.kind in _STEPS_OWN_TROUBLE:
        step = state.spec.definition.steps.get(happening.step)
        if step and step.optional:
            return events.StepErred(step=happening.step, message=happening.pause.message)
    return happening


def _actions(state: State) -> tuple[Action, ...]:
    stations = [] if state.cancelling else [Action(name) for name in state.in_status("running")]
    # An effect is seen through even when the run is cancelled, so that the record says whether it landed.
    return (*stations, *(Action(name, state.steps[name].effects[0]) for name in state.in_status("reported")))


def _decide(state: State) -> Happening | None:
    if state.status in FINISHED:
        return None
    for name in state.in_status("reported"):
        step = state.steps[name]
        if step.result and not step.effects:
            targets = state.spec.definition.steps[name].after(step.result.outcome)
            return events.StepEnded(step=name, status="completed", targets=targets)
    for name in state.in_status("erred"):
        return _after_error(state, name)
    if state.cancelling:
        return _wind_down(state)
    working = state.in_status(*WORKING)
    if state.pauses:
        reason = "\n".join(dict.fromkeys(pause.message for pause in state.pauses))
        return events.RunPaused(reason=reason) if state.status == "running" and not working else None
    if queued := state.in_status("queued"):
        return _start(state, queued[0]) if len(working) < state.spec.max_parallel_nodes else None
    return None if working else _conclude(state)


def _after_error(state: State, name: str) -> Happening:
    step, declared = state.steps[name], state.spec.definition.steps[name]
    if step.failures < declared.attempts:
        return events.StepRetried(step=name)
    if targets := declared.after_failure():
        return events.StepEnded(step=name, status="failed", targets=targets)
    pause = Pause(kind="failed", message=f"Step '{name}' failed: {step.error}")
    return events.StepBlocked(step=name, pause=pause)


def _start(state: State, name: str) -> Happening:
    step, bound = state.steps[name], state.spec.definition.steps[name].max_visits
    if bound and step.visit - step.visits_excused > bound:
        message = f"Step '{name}' has reached its max_visits of {bound}. Resuming allows as many again."
        return events.StepBlocked(step=name, pause=Pause(kind="loop_bound", message=message))
    return events.StepStarted(step=name)


def _wind_down(state: State) -> Happening | None:
    for name in state.in_status("queued", "blocked"):
        return events.StepEnded(step=name, status="cancelled")
    if state.in_status(*WORKING):
        return None
    return events.RunEnded(status="cancelled", reason="Cancelled on request.")


def _conclude(state: State) -> Happening:
    definition = state.spec.definition
    for name in state.in_status("failed"):
        if not definition.steps[name].optional:
            return events.RunEnded(status="failed", reason=f"Step '{name}' failed: {state.steps[name].error}")
    for name in sorted(state.steps):
        if arrivals := state.steps[name].arrivals:
            missing = ", ".join(sorted(definition.sources(name) - set(arrivals)))
            return events.RunEnded(status="failed", reason=f"The join '{name}' never heard from: {missing}.")
    return events.RunEnded(status="completed")
