"""How each event changes the state.

This module decides nothing, and stored runs depend on it: extend it, but never change what an existing
event means.
"""

from collections.abc import Iterable

from contracts import events
from contracts.definition import END
from contracts.effects import Effect
from contracts.errors import InvariantViolation
from contracts.events import Event
from contracts.facts import Facts
from contracts.run import FINISHED
from contracts.values import require
from workflows.kernel.commands import obey
from workflows.kernel.state import LIVE, State, StepState, StepStatus

COMMAND_IDS_KEPT = 500

# The statuses in which each event may find its step.
_EXPECTED: dict[str, tuple[StepStatus, ...]] = {
    "step_started": ("queued",),
    "step_reported": ("running",),
    "step_erred": ("running",),
    "step_retried": ("erred",),
    "step_blocked": ("queued", "running", "reported", "erred", "waiting"),
    "gate_opened": ("reported",),
    "gate_reminded": ("waiting",),
    "gate_woken": ("waiting",),
    "effect_overtaken": ("reported",),
    "step_ended": LIVE,
    "effect_applied": ("reported",),
}


def fold(history: Iterable[Event], state: State | None = None) -> State:
    for event in history:
        state = evolve(state, event) if state else _begin(event)
    if state is None:
        raise InvariantViolation("a run has at least one event")
    return state


def evolve(state: State, event: Event) -> State:
    require(event.number == state.number + 1, "event numbers have no gaps")
    require(event.at >= state.at, "logical time never goes back")
    body = event.body
    require(state.status not in FINISHED or body.kind == "command_refused", "a finished run never changes")
    state = state.but(number=event.number, at=event.at)
    name = getattr(body, "step", None)
    if name is None:
        return _evolve_run(state, body)
    expected = _EXPECTED[body.kind]
    found = name in state.steps and state.steps[name].status in expected
    require(found, f"{body.kind} needs a step that is {' or '.join(expected)}")
    return _evolve_step(state, name, body)


def _begin(event: Event) -> State:
    if not isinstance(event.body, events.RunStarted):
        raise InvariantViolation("a run's first event is run_started")
    spec = event.body.spec
    steps = dict.fromkeys(spec.definition.steps, StepState())
    state = State(
        spec=spec, authority=spec.authority, number=1, at=event.at, steps=steps, facts=Facts(change=spec.inherited)
    )
    return _enqueue(state, spec.definition.entry)


def _evolve_run(state: State, body: events.EventBody) -> State:
    match body:
        case events.CommandAccepted(command=command):
            return obey(_remember(state, command.id), command)
        case events.CommandRefused():
            return _remember(state, body.id)
        case events.RunHalted():
            halt = body.pause.but(since=state.number)
            return state.but(halt=halt, status="running" if state.status == "waiting" else state.status)
        case events.RunWaiting():
            return state.but(status="waiting", reason=body.reason)
        case events.RunPaused():
            return state.but(status="awaiting_intervention", reason=body.reason)
        case events.RunEnded():
            return state.but(status=body.status, reason=body.reason, halt=None)
    raise InvariantViolation(f"{body.kind} cannot happen to a run that has begun")


def _evolve_step(state: State, name: str, body: events.EventBody) -> State:
    step = state.steps[name]
    match body:
        case events.StepStarted():
            # A step that was held up by an effect goes back to that effect, not to its station.
            status = "reported" if step.result else "running"
            seen = step.news_seen if step.result else state.news
            state = state.but(status="running", reason=None)
            return state.with_step(name, status=status, started_at=step.started_at or state.at, news_seen=seen)
        case events.StepReported(result=result):
            run_id = state.spec.run_id
            effects = [
                Effect(
                    key=f"{run_id}:{state.number}:{each.subject}",
                    run_id=run_id,
                    step=name,
                    project=state.spec.project,
                    intent=each,
                )
                for each in result.effects
            ]
            return state.with_step(name, status="reported", result=result, effects=effects)
        case events.EffectApplied():
            require(step.effects and step.effects[0].key == body.key, "effects are applied in order, once")
            made = {step.effects[0].intent.subject: body.receipt} if body.receipt else {}
            return state.but(made={**state.made, **made}).with_step(name, effects=step.effects[1:])
        case events.EffectOvertaken():
            return state.with_step(name, status="queued", result=None, effects=(), attempt=step.attempt + 1)
        case events.StepErred():
            return state.with_step(name, status="erred", error=body.message, failures=step.failures + 1)
        case events.StepRetried():
            return state.with_step(name, status="queued", attempt=step.attempt + 1)
        case events.StepEnded():
            return _end_step(state, body)
    return _hold_step(state, name, body)


def _hold_step(state: State, name: str, body: events.EventBody) -> State:
    step = state.steps[name]
    match body:
        case events.StepBlocked():
            # A gate whose deadline passed opens afresh when the run is resumed.
            state = state.but(status="running", reason=None) if state.status == "waiting" else state
            reopening = (
                {"gate": None, "opened_at": None, "reminded": False, "question": None, "edit": None}
                if step.gate
                else {}
            )
            return state.with_step(name, status="blocked", pause=body.pause.but(since=state.number), **reopening)
        case events.GateOpened() if step.result:
            state = state.with_facts(name, step.result.writes)
            return state.with_step(
                name,
                status="waiting",
                gate=step.result.gate,
                result=None,
                answered=bool(step.result.gate and step.result.gate.artifact not in step.result.writes.artifacts),
                opened_at=step.opened_at or state.at,
            )
        case events.GateReminded():
            return state.with_step(name, reminded=True)
        case events.GateWoken():
            state = state.but(status="running", reason=None)
            return state.with_step(name, status="queued", gate=None, opened_at=None, attempt=step.attempt + 1)
    raise InvariantViolation(f"{body.kind} cannot happen to a step")


def _end_step(state: State, body: events.StepEnded) -> State:
    name, step = body.step, state.steps[body.step]
    if body.status == "cancelled":
        # The run stops being paused first, since its reason goes with the step.
        state = state.but(status="running", reason=None)
    elif body.status == "completed":
        if step.result is None:
            raise InvariantViolation("only a step that has reported completes")
        state = state.with_facts(name, step.result.writes)
        state = state.with_step(name, outcome=step.result.outcome, error=None)
    state = state.with_step(name, status=body.status, result=None, pause=None, gate=None)
    declared = state.spec.definition.steps[name].targets()
    for target in body.targets:
        require(target in declared, "a step takes only the edges that its definition declares")
        state = _arrive(state, name, target)
    return state


def _arrive(state: State, source: str, target: str) -> State:
    definition = state.spec.definition
    if target == END:
        return state
    if definition.steps[target].join:
        arrivals = {*state.steps[target].arrivals, source}
        if arrivals != definition.sources(target):
            return state.with_step(target, arrivals=sorted(arrivals))
    return _enqueue(state, target)


def _enqueue(state: State, name: str) -> State:
    step = state.steps[name]
    require(step.status not in LIVE, "a step is not entered again before it has ended")
    fresh = StepState(status="queued", visit=step.visit + 1, visits_excused=step.visits_excused, queued_by=state.number)
    return state.but(steps={**state.steps, name: fresh})


def _remember(state: State, command_id: str) -> State:
    return state.but(command_ids=(*state.command_ids, command_id)[-COMMAND_IDS_KEPT:])
