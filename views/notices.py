"""What a run's ticket is told. Each notice follows from one event, so any worker derives the same ones."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from catalog.graph.validation import access_of
from catalog.nodes import NODES
from common.markdown import code, fenced, inert
from common.text import one_line
from contracts import events
from contracts.effects import DecisionTarget
from contracts.events import Event
from contracts.gates import Gate
from contracts.run import FINISHED, Pause
from contracts.tickets.labels import BLOCKED
from contracts.tickets.providers import Place, Receipt
from stations.plan.approval_gate import answer_name
from views.status import Status, no_change
from workflows.kernel.fold import fold
from workflows.kernel.state import LIVE, State

_TITLES = {"prd": "PRD", "rca": "Root-cause analysis", "questions": "Questions"}


class Notice(NamedTuple):
    event: int
    subject: str
    text: str
    artifact: str | None = None  # a digest, whose text follows
    name: str | None = None  # of the artifact
    footer: str = ""
    target: DecisionTarget | None = None
    place: Place | None = None  # None: the ticket
    opened: Receipt | None = None  # a pull request, to link


def notices(history: Sequence[Event], said_at: Mapping[str, Place]) -> tuple[State, list[Notice]]:
    """`said_at` gives the place of each command that came as a comment or a label."""
    state, found = fold(history[:1]), list[Notice]()
    shown: set[tuple[str, int, str]] = set()
    pauses: dict[str | None, Notice] = {}
    told: set[str] = set()
    for event in history[1:]:
        before, state, body = state, fold([event], state), event.body
        match body:
            case events.GateOpened():
                found += _of_a_gate(event.number, body.step, before, state, shown)
            case events.GateReminded():
                found.append(
                    Notice(
                        event.number,
                        "reminder",
                        f"A reminder: this still waits for {state.gates[body.step].waits_for}.",
                    )
                )
            case events.StepBlocked() | events.RunHalted() if body.pause.kind != "paused":
                step = getattr(body, "step", None)
                pauses[step] = _of_a_pause(event.number, step, state.pauses_by_step.get(step, body.pause), state)
            case events.CommandRefused() if body.id in said_at:
                found.append(Notice(event.number, "refusal", refusal(body.name, body.reason), place=said_at[body.id]))
            case events.StepEnded() | events.RunEnded():
                found += _of_an_ending(event.number, state, told)
    standing = [
        each
        for step, each in pauses.items()
        if (state.steps[step].pause if step in state.steps and step else state.halt)
    ]
    return state, sorted([*found, *standing], key=lambda notice: notice.event)


def refusal(name: str, reason: str) -> str:
    return f"Forge cannot {code(name) if name else 'obey'}: {inert(one_line(reason, 500)).rstrip('.')}."


def _of_a_gate(
    number: int, step: str, before: State, state: State, shown: set[tuple[str, int, str]]
) -> Iterator[Notice]:
    gate, result = state.gates[step], before.steps[step].result
    version = (step, state.steps[step].visit, gate.digest)
    if gate.watches or result is None:
        return
    if answer := result.writes.artifacts.get(answer_name(gate.artifact)):
        yield Notice(number, "answer", "", answer, state.artifact_name(step, answer_name(gate.artifact)))
    if version not in shown:
        shown.add(version)
        count = sum(each[0] == step for each in shown)
        title = _TITLES.get(gate.artifact, gate.artifact.replace("-", " ").capitalize()) + _where(state, step)
        target = DecisionTarget(
            step=step, digest=gate.digest, label=gate.label.removesuffix("-pending"), takes_replies=gate.takes_replies
        )
        heading = f"## {title}{f', version {count}' if count > 1 else ''}"
        yield Notice(
            number,
            "gate",
            heading,
            gate.digest,
            state.artifact_name(step, gate.artifact),
            f"---\n\n{_choices(state, step, gate)}",
            target,
        )


def _of_a_pause(number: int, step: str | None, pause: Pause, state: State) -> Notice:
    which = f" {step}" if _where(state, step) else ""
    words = [f"`/forge approve{which}` to allow it"] * bool(pause.subject)
    words += [f"{code(f'/forge waive{which} {check}')} to let it fail, on the record" for check in pause.waivable]
    words += ["`/forge retry`, with a note for the agent if you like, to go on", "`/forge cancel` to stop"]
    text = f"## Blocked{_where(state, step)}\n\n{fenced(pause.message)}"
    footer = f"Nothing is lost. An approver can say {_either(words)}."
    if pause.artifacts:  # not posted, since nothing has scanned them for secrets
        names = ", ".join(code(state.artifact_name(step, name) if step else name) for name in pause.artifacts)
        footer += f" To read {names} first, use the console or `forge artifact {state.spec.run_id[:8]} NAME`."
    target = DecisionTarget(step=step, digest=pause.digest, takes_waivers=bool(pause.waivable))
    return Notice(number, "blocked", text, footer=footer, target=target if pause.subject or pause.waivable else None)


def _of_an_ending(number: int, state: State, told: set[str]) -> Iterator[Notice]:
    working = {each.intent.subject for step in state.steps.values() for each in step.effects}
    new = {subject: receipt for subject, receipt in state.made.items() if subject not in told | working}
    told.update(new)
    tickets = [
        f"- {subject.partition(':')[2]}: {_link(each)}"
        for subject, each in new.items()
        if subject.startswith("ticket:")
    ]
    if tickets:
        yield Notice(number, "created", "\n".join(["Forge created these tickets:\n", *tickets]))
    for index, receipt in enumerate(each for subject, each in new.items() if not subject.startswith("ticket:")):
        yield Notice(number, f"opened-{index}", f"Forge opened {_link(receipt)}.", opened=receipt)
    children = [_link(each) for subject, each in state.made.items() if subject.startswith("ticket:")]
    if state.status == "cancelled" and children:
        yield Notice(
            number,
            "children",
            "The run was cancelled. Its tickets stay as they are, and a new run would make its own, so "
            f"close those that you do not want: {', '.join(children)}.",
        )
    elif state.status == "failed":
        yield Notice(number, "failed", f"## Failed\n\n{fenced(state.reason or '')}")
    elif reason := no_change(state):
        yield Notice(number, "no-change", f"{inert(reason)}\n\nForge opened nothing, and leaves this ticket as it is.")


def status_comment(state: State, status: Status) -> str:
    lines = [f"**Forge: {_phase(state)}.**\n"]
    for step, gate in state.gates.items():
        who = "" if gate.waits_for in gate.question else f" It waits for {gate.waits_for}."
        lines.append(
            f"- {gate.question}{'' if gate.watches else _where(state, step)}.{who} {_choices(state, step, gate)}"
        )
    if state.pauses:
        lines.append(f"- {code(state.pauses[0].message)} An approver can say `/forge retry` or `/forge cancel`.")
    elif state.status == "running" and not state.gates:
        lines.append("- An approver can say `/forge steer TEXT` or `/forge cancel`.")
    elif state.status == "cancelled":
        lines.append("- To start again, take the label `forge:managed` off and put it back on.")
    lines += [
        f"- Pull request: {_link(each)}" for subject, each in state.made.items() if not subject.startswith("ticket:")
    ]
    cost = "" if status.usage.cost_usd is None else f", ${status.usage.cost_usd:,.2f}"
    return "\n".join(
        [*lines, f"\nRun `{status.run_id[:8]}` of `{status.definition.name}`: {status.usage.total:,} tokens{cost}."]
    )


def is_only_looking(state: State) -> bool:
    """A step that reads a pull request again is no news, and must not make the ticket flicker."""
    steps = [state.spec.definition.steps[name] for name in state.in_status("queued", "running", "reported")]
    return state.status == "running" and any(NODES[each.uses].settles for each in steps)


def labels(state: State) -> list[str]:
    if state.status in FINISHED:
        return [BLOCKED] * (state.status == "failed")
    wanted = {f"forge:{gate.label}" for gate in state.gates.values()} | ({BLOCKED} if state.pauses else set())
    return sorted(wanted | ({"forge:implementing"} if _is_building(state) else set()))


def _is_building(state: State) -> bool:
    steps = [
        state.spec.definition.steps[name]
        for name in state.in_status(*LIVE)
        if state.steps[name].status not in ("waiting", "blocked")
    ]
    return any(each.fan_out or "change" in access_of(each).owns for each in steps)


def _phase(state: State) -> str:
    if state.status == "running":
        return "building" if _is_building(state) else "thinking"
    return {"awaiting_intervention": "blocked"}.get(state.status, state.status)


def _choices(state: State, step: str, gate: Gate) -> str:
    if gate.watches:
        return "There an approver can say `/forge rebase` or `/forge skip-gate NAME`."
    if gate.takes_replies:
        return "Answer in a comment."
    which = f" {step}" if _where(state, step) else ""
    forms = {
        "approve": f"`/forge approve{which}`",
        "choose": "`>option N` to choose",
        "revise": f"`/forge revise{which} FEEDBACK`" if which else "`! feedback` to have it revised",
        "ask": "`? question` to ask about it",
        "draft": "`/forge add TITLE`, `update ID`, `remove ID` or `exclude ID` to edit the list",
    }
    return f"An approver can say {_either([forms[each] for each in gate.commands])}."


def _where(state: State, step: str | None) -> str:
    declared = state.spec.definition.steps.get(step or "")
    return (
        f" in {state.scope(declared.repository).repository.known_as}"
        if declared and declared.fan_out and state.spec.others
        else ""
    )


def _either(words: Sequence[str]) -> str:
    return ", or ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _link(receipt: Receipt) -> str:
    return f"[{receipt.key}]({receipt.url})" if receipt.url else receipt.key or ""
