"""What people can say to Forge in a comment or with a label. Who may say it is decided elsewhere."""

import re
from typing import NamedTuple

from common.markdown import SLASH_COMMAND, spoken
from contracts.commands import DRAFT_VERBS

MAX_COMMANDS = 20  # in one comment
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

_SHORT = re.compile(r"([!?\uff01\uff1f])(?:\s+(?=\S)|(?=[^\W\d]))")
_OPTION = re.compile(r"> ?option +(\d{1,6})\b[ .:,]*", re.IGNORECASE)


class CommentCommand(NamedTuple):
    verb: str  # perhaps none of VERBS
    text: str = ""


def commands_in(comment: str, *, shorthand: bool = True) -> list[CommentCommand]:
    """A command begins a line of the writer's own prose, and runs to the next. Shorthand begins the comment."""
    lines = spoken(comment)
    said: list[tuple[str, list[str]]] = []
    first = next((number for number, (_, own) in enumerate(lines) if own), None)
    for number, (line, own) in enumerate(lines):
        if own and (found := SLASH_COMMAND.match(line)):
            said.append(((found[1] or "").lower().rstrip(".,:!"), [line[found.end() :]]))
        elif shorthand and number == 0 and (found := _OPTION.match(line)):
            said.append(("choose", [f"{found[1]} {line[found.end() :]}"]))
        elif shorthand and number == first and not said and (found := _SHORT.match(line)):
            said.append(("revise" if found[1] in "!\uff01" else "ask", [line[found.end() :]]))
        elif said:
            said[-1][1].append(line)
    return [CommentCommand(verb, "\n".join(text).strip()) for verb, text in said[:MAX_COMMANDS]]


_APPROVED = re.compile(r"forge:([\w-]+)-approved")


def gate_approved_by(label: str) -> str | None:
    found = _APPROVED.fullmatch(label)
    return found[1] if found else None
