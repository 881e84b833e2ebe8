"""How a command that followed a run ends: the summary, a question if there is a terminal, and the exit status."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import typer

from forge.cli.common import with_session
from forge.terminal import ask, can_ask, say, say_json

if TYPE_CHECKING:
    from forge.session import Session
    from views.status import Status

EXIT_CODES = {"completed": 0, "running": 0, "failed": 1, "cancelled": 1, "waiting": 3, "awaiting_intervention": 3}
NOTHING_LOST = "Stopped. Nothing is lost: `forge list` shows the run, and `forge resume RUN` carries it on."


def decide(
    run: str, settings: Path | None, as_json: bool, name: str, *, accept_changes: bool = False, **fields: Any
) -> NoReturn:
    """Send a command, and follow the run to wherever that leads."""

    async def command(session: "Session") -> "Status":
        from forge.local import control
        from forge.session import command_of

        state, order = await session.find_run(run), command_of(name, **fields)
        if name == "cancel":
            return await control.tell(session, state, order)
        watch = control.Watch(sys.stderr if as_json else sys.stdout)
        return await control.go_on(session, state, watch, order, accept_changes=accept_changes)

    conclude(with_session(settings, command, if_interrupted=NOTHING_LOST), settings, as_json)


def report(statuses: "Status | list[Status]", as_json: bool) -> None:
    from forge.cli.summary import describe

    if as_json:
        say_json(statuses)
    else:
        listed = statuses if isinstance(statuses, list) else [statuses]
        say("\n".join(f"\n{describe(status)}" for status in listed) or "Every run has already ended.")


def conclude(status: "Status", settings: Path | None, as_json: bool) -> NoReturn:
    report(status, as_json)
    if (status.pause or any(each.signals for each in status.waiting)) and can_ask() and not as_json:
        name, fields = _ask_at_pause(status) if status.pause else _ask_at_gate(status)
        if name:
            decide(status.run_id, settings, as_json, name, **fields)
    raise typer.Exit(EXIT_CODES[status.status])


def _ask_at_pause(status: "Status") -> tuple[str | None, dict[str, Any]]:
    """Bound to the first pause. Any other is asked about next."""
    pause = status.pauses[0]
    words = ["approve"] * (pause.kind == "approval") + ["resume", "retry", "cancel"]
    which = f"For step '{pause.step}', type" if pause.step and len(status.pauses) > 1 else "Type"
    answer = ask(f"\n{which} a note to go on with, or one of: {', '.join(words)}. Enter leaves the run paused.\n>")
    bound: dict[str, Any] = {"step": pause.step, "artifact": pause.artifact}
    return (answer or None, bound) if answer in ("", *words) else ("resume", bound | {"text": answer})


def _ask_at_gate(status: "Status") -> tuple[str | None, dict[str, Any]]:
    """Bound to the artifact that was just shown."""
    gate = next(each for each in status.waiting if each.signals)
    hints = {
        "approve": "'approve'",
        "choose": "an option's number",
        "revise": "your reply or feedback",
        "ask": "'? question'",
    }
    answer = ask(
        f"\nType {', '.join(hints[name] for name in gate.signals if name in hints)}, or 'cancel'. "
        "Enter leaves it waiting.\n>"
    )
    bound: dict[str, Any] = {"step": gate.step, "artifact": gate.artifact}
    if answer in ("", "approve", "cancel"):
        return answer or None, bound
    if answer.isdecimal() and "choose" in gate.signals:
        return "choose", bound | {"option": int(answer[:9])}
    return "ask" if answer.startswith("?") else "revise", bound | {"text": answer.lstrip("?! ")}
