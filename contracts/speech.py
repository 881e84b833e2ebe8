"""What people can say to Forge in a comment or with a label. Who may say it is decided elsewhere."""

import re
from typing import NamedTuple

from contracts.markdown import spoken
from contracts.providers import MANAGED

RETRY, YOLO, BLOCKED = "forge:retry", "forge:yolo", "forge:blocked"
WORKFLOW, REPOSITORY = "forge:workflow:", "forge:repo:"
GATES = ("prd", "spec", "plan", "task")
PEOPLES_LABELS = (MANAGED, RETRY, YOLO, *(f"forge:{each}-approved" for each in GATES))
STATE_LABELS = (
    *(f"forge:{each}-pending" for each in ("triage", *GATES, "rca", "ci", "review")),
    "forge:implementing",
    BLOCKED,
)
MAX_COMMANDS = 20  # in one comment

DRAFT_VERBS = ("add", "update", "remove", "exclude")
VERBS = (
    "approve",
    "revise",
    "ask",
    "choose",
    "steer",
    "retry",
    "waive",
    "cancel",
    "skip-gate",
    "unskip-gate",
    "rebase",
    *DRAFT_VERBS,
)

_COMMAND = re.compile(r" {0,3}/forge(?:\s+(\S*)\s*|$)", re.IGNORECASE)
_SHORT = re.compile(r"([!?\uff01\uff1f])(?:\s+(?=\S)|(?=[^\W\d]))")
_OPTION = re.compile(r"> ?option +(\d{1,6})\b[ .:,]*", re.IGNORECASE)
_APPROVED = re.compile(r"forge:([\w-]+)-approved")


class Said(NamedTuple):
    verb: str  # perhaps none of VERBS
    text: str = ""


def commands_in(comment: str, *, shorthand: bool = True) -> list[Said]:
    """A command begins a line of the writer's own prose, and runs to the next. Shorthand begins the comment."""
    lines = spoken(comment)
    said: list[tuple[str, list[str]]] = []
    first = next((number for number, (_, own) in enumerate(lines) if own), None)
    for number, (line, own) in enumerate(lines):
        if own and (found := _COMMAND.match(line)):
            said.append(((found[1] or "").lower().rstrip(".,:!"), [line[found.end() :]]))
        elif shorthand and number == 0 and (found := _OPTION.match(line)):
            said.append(("choose", [f"{found[1]} {line[found.end() :]}"]))
        elif shorthand and number == first and not said and (found := _SHORT.match(line)):
            said.append(("revise" if found[1] in "!\uff01" else "ask", [line[found.end() :]]))
        elif said:
            said[-1][1].append(line)
    return [Said(verb, "\n".join(text).strip()) for verb, text in said[:MAX_COMMANDS]]


def addresses_forge(comment: str) -> bool:
    return bool(commands_in(comment, shorthand=False))


def gate_approved_by(label: str) -> str | None:
    found = _APPROVED.fullmatch(label)
    return found[1] if found else None
