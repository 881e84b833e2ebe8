"""The kernel: one pure function from a state and a happening to the next state and its actions.

The rules, in the order they are tried:

1. A step whose effects have all been applied opens its gate, or ends and takes the edges of its outcome.
2. A step that erred is tried again while it has attempts. Then it takes its failure edges, or blocks.
3. A cancelled run starts nothing, and ends once its working steps have been joined.
4. A blocked step holds up the run, or in a fan-out its own repository. The next two rules skip what is held.
5. A watching gate wakes if there is news. A gate's timer falls due: a deadline blocks the step, and never approves.
6. Queued steps start in the order they were reached, up to the bound.
7. A run with nothing to do pauses if anything is blocked, waits at its open gates, or ends.

It knows no node by name: topology lives in definitions alone.
"""

from datetime import datetime, timedelta
from typing import NamedTuple

from contracts import events
from contracts.commands import Command
from contracts.effects import Effect
from contracts.events import Event, EventBody
from contracts.run import FINISHED, Pause
from workflows.kernel.fold import evolve
from workflows.kernel.policy import judge
from workflows.kernel.state import WORKING, State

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


def advance(state: State, happening: EventBody | Command | None, at: datetime) -> Transition:
    """With no happening, takes the decisions that are due: that is how a run begins."""
    recorded: list[Event] = []
    body = _admit(state, happening) or _decide(state, at)
    while body:
        recorded.append(Event(number=state.number + 1, at=max(at, state.at), body=body))
        state = evolve(state, recorded[-1])
        body = _decide(state, at)
    return Transition(state, tuple(recorded), _actions(state))


def terminated(state: State, at: datetime) -> tuple[State, tuple[Event, ...]]:
    """The ending of a run whose workflow was terminated in Temporal."""
    if state.status in FINISHED:
        return state, ()
    state, recorded, _ = advance(state, Command(id="terminated", name="cancel", actor="Temporal's Terminate"), at)
    for name in state.in_status(*WORKING):
        state, more, _ = advance(state, events.StepEnded(step=name, status="cancelled"), at)
        recorded += more
    return state, recorded


def timers(state: State) -> list[tuple[datetime, EventBody]]:
    """What will fall due at the open gates, soonest first. None runs at a gate that is held."""
    due: list[tuple[datetime, EventBody]] = []
    for name, gate in state.gates.items():
        step = state.steps[name]
        late = Pause(kind="deadline", message=f"Nobody answered at '{name}' in time. Resuming opens the gate again.")
        set_for: list[tuple[int | None, EventBody]] = [
            (None if step.reminded else gate.remind_after_ms, events.GateReminded(step=name)),
            (gate.deadline_ms, events.StepBlocked(step=name, pause=late)),
            (gate.wake_after_ms, events.GateWoken(step=name)),
        ]
        if step.opened_at and not state.is_held(name):
            due += [(step.opened_at + timedelta(milliseconds=after), what) for after, what in set_for if after]
    return sorted(due, key=lambda timer: timer[0])


def _admit(state: State, happening: EventBody | Command | None) -> EventBody | None:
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


def _decide(state: State, now: datetime) -> EventBody | None:
    if state.status in FINISHED:
        return None
    for name in state.in_status("reported"):
        step = state.steps[name]
        if step.result and not step.effects:
            targets = state.spec.definition.steps[name].after(step.result.outcome)
            return (
                events.GateOpened(step=name)
                if step.result.gate
                else events.StepEnded(step=name, status="completed", targets=targets)
            )
    for name in state.in_status("erred"):
        return _after_error(state, name)
    if state.cancelling:
        return _wind_down(state)
    if (
        at_a_gate := _news(state)
        or _unattended_approval(state)
        or next((due for at, due in timers(state) if at <= now), None)
    ):
        return at_a_gate
    working = state.in_status(*WORKING)
    if queued := [name for name in state.in_status("queued") if not state.is_held(name)]:
        return _start(state, queued[0]) if len(working) < state.spec.max_parallel_nodes else None
    return None if working else _conclude(state)


def _news(state: State) -> EventBody | None:
    for name, gate in state.gates.items():
        if gate.watches and state.steps[name].news_seen < state.news and not state.is_held(name):
            return events.GateWoken(step=name)
    return None


def _unattended_approval(state: State) -> EventBody | None:
    """`--yes` passes a planning gate once. If the run comes back to it, a person decides."""
    for name in state.in_status("waiting") if state.spec.passes_gates else ():
        step = state.steps[name]
        if step.gate and step.gate.planning and step.visit == 1 and not state.is_held(name):
            answer = {"name": "choose", "option": 1} if step.gate.options else {"name": "approve"}
            command = {
                "id": f"yes-{state.number}",
                "actor": "forge:yolo" if state.spec.ticket else "--yes",
                "step": name,
                "artifact": step.gate.digest,
                **answer,
            }
            return events.CommandAccepted(command=Command.model_validate(command))
    return None


def _after_error(state: State, name: str) -> EventBody:
    step, declared = state.steps[name], state.spec.definition.steps[name]
    if step.failures < declared.attempts:
        return events.StepRetried(step=name)
    if targets := declared.after_failure():
        return events.StepEnded(step=name, status="failed", targets=targets)
    pause = Pause(kind="failed", message=f"Step '{name}' failed: {step.error}")
    return events.StepBlocked(step=name, pause=pause)


def _start(state: State, name: str) -> EventBody:
    step, bound = state.steps[name], state.spec.definition.steps[name].max_visits
    if bound and step.visit - step.visits_excused > bound:
        message = f"Step '{name}' has reached its max_visits of {bound}. Resuming allows as many again."
        return events.StepBlocked(step=name, pause=Pause(kind="loop_bound", message=message))
    return events.StepStarted(step=name)


def _wind_down(state: State) -> EventBody | None:
    for name in state.in_status("queued", "waiting", "blocked"):
        return events.StepEnded(step=name, status="cancelled")
    if state.in_status(*WORKING):
        return None
    return events.RunEnded(status="cancelled", reason="Cancelled on request.")


def _conclude(state: State) -> EventBody | None:
    if state.pauses:
        reason = "\n".join(dict.fromkeys(pause.message for pause in state.pauses))
        return events.RunPaused(reason=reason) if state.status == "running" else None
    if questions := [f"{gate.question} (step '{name}')." for name, gate in state.gates.items()]:
        return None if state.status == "waiting" else events.RunWaiting(reason="\n".join(questions))
    definition = state.spec.definition
    for name in state.in_status("failed"):
        if not definition.steps[name].optional:
            return events.RunEnded(status="failed", reason=f"Step '{name}' failed: {state.steps[name].error}")
    for name in sorted(state.steps):
        if arrivals := state.steps[name].arrivals:
            missing = ", ".join(sorted(definition.sources(name) - set(arrivals)))
            return events.RunEnded(status="failed", reason=f"The join '{name}' never heard from: {missing}.")
    return events.RunEnded(status="completed")
