"""The transition policy: the one place that says whether a command fits a run's position."""

from contracts.events import CommandAccepted, CommandRefused
from contracts.run import FINISHED, Command
from workflows.state import State


def objection(state: State, command: Command) -> str | None:
    if state.status in FINISHED:
        return f"the run has already ended as {state.status}; start a new one with `forge run`"
    if command.name == "cancel":
        return None
    if state.cancelling:
        return "the run is being cancelled"
    if state.status == "awaiting_intervention":
        return None
    if command.text:
        return "the run is not paused, so no step is waiting for a note; resume it without one"
    # A run whose worker died is still running, and may be given new settings before it goes on.
    return None if command.authority else "the run is not paused"


def judge(state: State, command: Command) -> CommandAccepted | CommandRefused:
    if reason := objection(state, command):
        return CommandRefused(id=command.id, name=command.name, reason=reason)
    return CommandAccepted(command=command)
