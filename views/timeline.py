"""A run's events, station attempts and effects, in the order they happened."""

from collections.abc import Sequence
from datetime import datetime

from contracts import events
from contracts.effects import EffectRecord
from contracts.events import Event
from contracts.run import Command
from contracts.store import Attempt
from contracts.values import Value


class Entry(Value):
    at: datetime
    kind: str
    step: str | None
    text: str
    event: int | None = None


def timeline_of(history: Sequence[Event], attempts: Sequence[Attempt], effects: Sequence[EffectRecord]) -> list[Entry]:
    entries = [*map(entry_of, history), *map(_of_attempt, attempts), *map(_of_effect, effects)]
    return sorted(entries, key=lambda entry: entry.at)


def entry_of(event: Event) -> Entry:
    body = event.body
    step = getattr(body, "step", None)
    return Entry(
        at=event.at, kind=body.kind, step=step, text=_of_step(body) if step else _of_run(body), event=event.number
    )


def _of_run(body: events.Happening) -> str:
    match body:
        case events.RunStarted(spec=spec):
            base = f"{spec.repository.base_name} ({spec.repository.base[:12]})"
            return f"started '{spec.definition.name}' revision {spec.definition.revision} on {base}"
        case events.CommandAccepted(command=command):
            return _of_command(command)
        case events.RunWaiting():
            return f"waiting: {body.reason}"
        case events.CommandRefused():
            return f"{body.name} refused: {body.reason}"
        case events.RunHalted():
            return f"halted: {body.pause.message}"
        case events.RunPaused():
            return "paused"
        case events.RunEnded():
            return f"{body.status}{_after_colon(body.reason)}"
    return body.kind


def _of_command(command: Command) -> str:
    revision = f"to revision {command.definition.revision}" if command.definition else None
    subject = revision or command.check or command.option or (command.artifact or "")[:12]
    # Whoever can reach Temporal is an operator, and says for themselves who they are.
    who = f"{command.actor} (self-declared)" if command.actor else "an operator"
    accepted = ", accepting changed settings" if command.authority else ""
    return f"{command.name}{f' {subject}' if subject else ''} by {who}{accepted}{_after_colon(command.text)}"


def _of_step(body: events.Happening) -> str:
    match body:
        case events.StepReported():
            return body.result.gate.question if body.result.gate else f"outcome: {body.result.outcome}"
        case events.StepErred():
            return f"attempt failed: {body.message}"
        case events.StepBlocked():
            return f"blocked ({body.pause.kind}): {body.pause.message}"
        case events.StepEnded():
            return body.status + (f", then {', '.join(body.targets)}" if body.targets else "")
    return body.kind.removeprefix("step_").replace("_", " ")


def _of_attempt(attempt: Attempt) -> Entry:
    seconds, usage = (attempt.active_at - attempt.started_at).total_seconds(), attempt.usage
    spent = f", {usage.calls} model calls, {usage.total_tokens:,} tokens" if usage.calls else ""
    text = f"attempt {attempt.status}, {seconds:.1f} s{spent}"
    return Entry(at=attempt.started_at, kind="attempt", step=attempt.step, text=text)


def _of_effect(record: EffectRecord) -> Entry:
    intent = record.effect.intent
    text = f"{intent.operation} {intent.subject}: {record.status}, sent {record.sends}x{_after_colon(record.evidence)}"
    return Entry(at=record.updated_at, kind="effect", step=record.effect.step, text=text)


def _after_colon(text: str | None) -> str:
    return f": {text}" if text else ""
