"""The transition policy: the one place that says whether a command fits a run's position."""

from collections.abc import Callable

from catalog.graph.lookup import counterpart
from common.text import suggest
from contracts.commands import Command
from contracts.events import CommandAccepted, CommandRefused
from contracts.run import FINISHED
from workflows.kernel.commands import REQUESTS, approves_a_pause
from workflows.kernel.state import State

_NEEDS_TEXT = ("revise", "ask", "steer", "draft")
_STILL_PAUSING = "the run is still pausing; say it again once it has paused"


def judge(state: State, command: Command) -> CommandAccepted | CommandRefused:
    if reason := objection(state, command):
        return CommandRefused(id=command.id, name=command.name, reason=reason)
    return CommandAccepted(command=command)


def objection(state: State, command: Command) -> str | None:
    if state.status in FINISHED:
        return f"the run has already ended as {state.status}; start a new one with `forge run`"
    if command.name == "cancel":
        return None
    if state.cancelling:
        return "the run is being cancelled"
    if command.name in _NEEDS_TEXT and not (command.text or "").strip():
        return "it needs some text"
    return _RULES.get(command.name, _to_an_answer)(state, command)


def _to_a_resume(state: State, command: Command) -> str | None:
    meant = state.pauses_meant_by(command)
    if state.can_resume and not meant:
        return _another_pause(state, command)
    # Agents take any resume as the end of a pause, so one that leaves it in force waits until they have stopped.
    if state.halt and state.status == "running" and None not in meant:
        return _STILL_PAUSING
    if state.can_resume:
        return None
    if command.name == "retry" and not command.artifact and any(gate.watches for gate in state.gates.values()):
        return None
    # A run whose worker died is still running, and may be given new settings before it goes on.
    if command.authority and not command.text:
        return None
    if state.halt:
        return _STILL_PAUSING
    if command.text:
        return "the run is not paused, so no step is waiting for a note; use `steer`"
    return "the run is not paused"


def _another_pause(state: State, command: Command) -> str:
    steps = [name for name in state.pauses_by_step if name]
    if command.step in (None, *steps):
        return "that is not where the run is now paused; look at the status again"
    if not steps:
        return "it is the whole run that is paused, so name no step"
    return f"that step has no pause of its own; {suggest(command.step or '', steps)}"


def _to_several(state: State, command: Command, what: str) -> str | None:
    steps = [name for name in state.pauses_meant_by(command) if name]
    return f"several steps {what}; name one: {', '.join(steps)}" if len(steps) > 1 else None


def _to_a_waiver(state: State, command: Command) -> str | None:
    checks = state.waivable
    if not state.can_resume or not checks:
        return "the run is not paused on a failing check"
    if command.check not in checks:
        return f"no failing check has that name; {suggest(command.check or '', checks)}"
    return _to_several(state, command, "are paused on that check") or _to_a_resume(state, command)


def _to_an_answer(state: State, command: Command) -> str | None:
    if approves_a_pause(state, command):
        return _to_several(state, command, "ask for approval")
    meant = state.gates_meant_by(command)
    if state.pauses and not meant:
        other = command.name == "approve" and state.can_resume and any(pause.subject for pause in state.pauses)
        return "that is not what is now waiting for approval" if other else "the run is paused; resume it first"
    if not any(gate.commands for gate in state.gates.values()):
        return "no gate is waiting"
    if len(meant) > 1:
        return f"several gates are waiting; name the step: {', '.join(meant)}"
    gate = state.steps[meant[0]].gate if meant else None
    if gate is None:
        return "that is not what is now waiting; look at the status again"
    if command.name not in gate.commands:
        return f"this gate takes: {', '.join(gate.commands)}"
    if command.name == "choose" and not 1 <= (command.option or 0) <= gate.options:
        return f"the options are 1 to {gate.options}"
    return None


def _to_a_request(state: State, command: Command) -> str | None:
    open_at = [each.repository.name for each in state.scopes if each.facts.pull and not each.facts.pull.merged]
    if not (state.spec.ticket and open_at and command.repository in (None, *open_at)):
        return "the run is following no open pull request"
    return None if command.name == "rebase" or command.check else "it needs the name of a check"


def _to_a_migration(state: State, command: Command) -> str | None:
    old, new = state.spec.definition, command.definition
    if new is None or new.name != old.name:
        return f"it needs a revision of '{old.name}'"
    if state.status != "waiting":
        return "the run is not waiting at a gate"
    if any(step.arrivals for step in state.steps.values()):
        return "a join has heard from only some of its steps"
    targets = {name: counterpart(new, name, old.steps[name]) for name in state.in_status("waiting")}
    for name, target in targets.items():
        if target is None or list(targets.values()).count(target) > 1:
            return f"revision {new.revision} has no gate of its own for '{name}'; map it under [resume]"
    if len(targets) > 1 and any(
        new.sources(name) != old.sources(name) for name, step in new.steps.items() if step.join
    ):
        return "several gates are open, and the joins after them differ"
    return None


_RULES: dict[str, Callable[[State, Command], str | None]] = {
    "resume": _to_a_resume,
    "retry": _to_a_resume,
    "waive": _to_a_waiver,
    "migrate": _to_a_migration,
    **dict.fromkeys(REQUESTS, _to_a_request),
    **dict.fromkeys(("steer", "refresh", "unattended"), lambda state, command: None),
    "pause": lambda state, command: (
        "the run is already paused" if state.halt or state.status == "awaiting_intervention" else None
    ),
}
