"""The transition policy: the one place that says whether a command fits a run's position."""

from contracts.events import CommandAccepted, CommandRefused
from contracts.run import FINISHED, Command
from contracts.text import suggest
from workflows.state import State


def objection(state: State, command: Command) -> str | None:
    if state.status in FINISHED:
        return f"the run has already ended as {state.status}; start a new one with `forge run`"
    if command.name == "cancel":
        return None
    if state.cancelling:
        return "the run is being cancelled"
    if command.name != "resume":
        return _objection_to_a_grant(state, command)
    if state.status == "awaiting_intervention":
        return None
    if command.text:
        return "the run is not paused, so no step is waiting for a note; resume it without one"
    # A run whose worker died is still running, and may be given new settings before it goes on.
    return None if command.authority else "the run is not paused"


def _objection_to_a_grant(state: State, command: Command) -> str | None:
    pauses = state.pauses if state.status == "awaiting_intervention" else []
    if command.name == "approve":
        subjects = [pause.subject for pause in pauses if pause.subject]
        if not subjects:
            return "nothing is waiting for approval"
        return None if command.artifact in (None, *subjects) else "that is not what is now waiting for approval"
    checks = [check for pause in pauses for check in pause.waivable]
    if not checks:
        return "the run is not paused on a failing check"
    return (
        None if command.check in checks else f"no failing check has that name; {suggest(command.check or '', checks)}"
    )


def judge(state: State, command: Command) -> CommandAccepted | CommandRefused:
    if reason := objection(state, command):
        return CommandRefused(id=command.id, name=command.name, reason=reason)
    return CommandAccepted(command=command)
