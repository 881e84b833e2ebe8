"""Phrases that the notices and the status comment share."""

from collections.abc import Sequence

from contracts.gates import Gate, WatchGate
from contracts.tickets.providers import Receipt
from workflows.kernel.state import State


def choices(state: State, step: str, gate: Gate) -> str:
    """What people can write at a gate."""
    if isinstance(gate, WatchGate):
        return "There an approver can say `/forge rebase` or `/forge skip-gate NAME`."
    if gate.takes_replies:
        return "Answer in a comment."
    which = step_argument(state, step)
    forms = {
        "approve": f"`/forge approve{which}`",
        "choose": "`>option N` to choose",
        "revise": f"`/forge revise{which} FEEDBACK`" if which else "`! feedback` to have it revised",
        "ask": "`? question` to ask about it",
        "draft": "`/forge add TITLE`, `update ID`, `remove ID` or `exclude ID` to edit the list",
    }
    return f"An approver can say {one_of([forms[each] for each in gate.commands])}."


def in_repository(state: State, step: str | None) -> str:
    """Empty unless the step works on one of several repositories."""
    declared = state.spec.definition.steps.get(step or "")
    if declared and declared.fan_out and state.spec.others:
        return f" in {state.in_repository(declared.repository).repository.known_as}"
    return ""


def step_argument(state: State, step: str | None) -> str:
    """A command must name its step where there are several repositories."""
    return f" {step}" if in_repository(state, step) else ""


def one_of(phrases: Sequence[str]) -> str:
    *earlier, last = phrases
    return f"{', '.join(earlier)}, or {last}" if earlier else last


def link(receipt: Receipt) -> str:
    return f"[{receipt.key}]({receipt.url})" if receipt.url else receipt.key or ""


def is_ticket(subject: str) -> bool:
    """Whether an effect with this subject made a ticket, and not a pull request."""
    return subject.startswith("ticket:")
