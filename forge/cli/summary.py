"""A run's status in words: the output of `forge status`, and the closing summary of `run` and `resume`."""

import shlex
import textwrap
from collections.abc import Iterator

from common.text import one_line
from contracts.checks import Waiver
from forge.terminal import table
from forge.units import duration, spending
from views.status import Status

MAX_STEPS_AHEAD_SHOWN = 10


def describe(status: Status, *, unattended: bool = False) -> str:
    steps = [
        (
            step.name,
            step.status,
            step.outcome or "",
            duration(step.working_ms) if step.working_ms else "",
            spending(step.usage),
        )
        for step in status.steps
        if step.status != "pending" or len(status.steps) <= MAX_STEPS_AHEAD_SHOWN
    ]
    paragraphs = [
        f"Run {status.run_id[:8]} ({status.definition.name}): {status.status.replace('_', ' ')}. {status.title}",
        status.reason,
        status.held,
        f"It waits for {status.waits_for}." if status.ticket and status.waits_for else None,
        *(textwrap.indent(gate.text or "", "  | ", lambda _: True).rstrip() for gate in status.waiting),
        table(steps, "  "),
        table(list(_facts(status))),
        table(list(_next(status, unattended)), "  "),
    ]
    return "\n\n".join(filter(None, paragraphs))


def _facts(status: Status) -> Iterator[tuple[str, str]]:
    links = [("Ticket", status.ticket_url), ("Pull request", status.pull_request)]
    links += [("Pull request", each.pull_request) for each in status.other_repositories.values()]
    yield from ((name, url) for name, url in links if url)
    yield from (("Not posted", each) for each in status.undelivered)
    yield from _work(status)


def _work(status: Status) -> Iterator[tuple[str, str]]:
    if status.branch:
        yield "Branch", f"{status.branch} in {status.repository}"
    for other in status.other_repositories.values():
        if other.branch:
            yield "Branch", f"{other.branch} in {other.location}{'' if other.verified else ' (unverified)'}"
        yield from (("Waived", f"{other.location}: {_waived(each.waiver)}") for each in other.checks if each.waiver)
        yield from (("Look at", f"{other.location}: {concern}") for concern in other.concerns)
        yield from (("Depends on", f"{other.location}: {each}") for each in other.new_dependencies)
    for decision in (each for each in status.decisions if each.answer != "revise"):
        subject = f"option {decision.option} of {decision.artifact}" if decision.option else decision.artifact
        yield "Approved", f"{subject} ({decision.digest[:12]}), by {decision.actor or 'an operator'}"
    for check in status.checks:
        if check.waiver:
            yield "Waived", _waived(check.waiver)
        else:
            yield "Flaky" if check.flaky else "Passed", f"{check.name} ({duration(check.duration_ms)})"
    if status.refused_hosts:
        yield "Refused", ", ".join(status.refused_hosts)
    if status.branch and not status.verified:
        yield "Unverified", "no checks were run"
    yield from (("Look at", concern) for concern in status.concerns)
    yield from (("Depends on", each) for each in status.new_dependencies)
    yield from (("Held back", one_line(entry, 200)) for entry in status.held_back)
    yield "Total", ", ".join(filter(None, [duration(status.working_ms), spending(status.usage)]))


def _waived(waiver: Waiver) -> str:
    return one_line(f"{waiver.check}, by {waiver.actor or 'an operator'}: {'; '.join(waiver.failures)}", 200)


def _decisions(status: Status, run: str) -> Iterator[tuple[str, str]]:
    forms = {
        "approve": ("", "go on"),
        "choose": (" N", "go on with that option"),
        "revise": (' "..."', "reply, or send it back"),
        "ask": (' "..."', "ask about it"),
        "draft": (" add|update|remove|exclude ...", "edit the list"),
    }
    open_gates = () if status.status == "awaiting_intervention" else status.waiting
    for gate in open_gates:
        step = f" --step {gate.step}" if len(status.waiting) > 1 else ""
        for name in gate.signals:
            arguments, meaning = forms[name]
            yield f"forge {name} {run}{arguments}{step}", meaning
    if not status.pause:
        return
    for pause in status.pauses:
        step = f" --step {pause.step}" if len(status.pauses) > 1 else ""
        if pause.kind == "approval":
            yield f"forge approve {run}{step}", "allow it"
        for check in pause.waivable:
            yield f"forge waive {run} {shlex.quote(check)}{step}", "go on with these failures, on the record"


def _next(status: Status, unattended: bool) -> Iterator[tuple[str, str]]:
    run = status.run_id[:8]
    yield from _decisions(status, run)
    if status.undelivered:
        yield "forge effect replay ID", "post it, once the cause is fixed"
    if status.pause:
        yield f'forge resume {run} [--note "..."]', "go on"
        yield f"forge transcript {run}", "read what happened"
    elif unattended:
        yield f"forge resume {run}", "no worker is running; this carries on"
    if not (status.reason or "").startswith("No change"):
        yield f"forge diff {run}", "see the change"
    if others := [name for name in status.artifacts if name != "goal" and not name.startswith("check-")]:
        yield f"forge artifact {run} NAME", f"read {', '.join(others)}"
    if status.branch and status.repository.startswith("/"):
        yield f"git switch {shlex.quote(status.branch)}", "check it out, in the repository"
    if status.status == "awaiting_intervention":
        yield f"forge export {run}", "take the work so far, as an unverified branch"
        yield f"forge cancel {run}", "give up; the work stays readable"
