"""From what someone said to a command's fields. An answer is bound to what had been posted when they said it."""

from collections.abc import Collection, Sequence

from common.text import one_line, suggest
from contracts.commands import DRAFT_VERBS, MAX_NOTE_CHARS
from contracts.effects import DecisionTarget
from contracts.errors import BadInput
from tickets.comment_commands import VERBS, CommentCommand

_ANSWERS = ("approve", "revise", "ask", "choose", "waive", *DRAFT_VERBS)


def fields_of(
    said: CommentCommand, shown: Sequence[DecisionTarget] | None, waiting: Collection[DecisionTarget] = ()
) -> dict[str, object]:
    """`shown` is what Forge had posted before, oldest first, or None on a pull request. Raises BadInput.

    `waiting` is the part of it that nobody has answered.
    """
    verb, text = said
    if verb not in VERBS:
        raise BadInput(f"there is no such command; {suggest(verb, VERBS)}")
    if len(text) > MAX_NOTE_CHARS - 10:
        raise BadInput(f"the text is over {MAX_NOTE_CHARS:,} characters; shorten it")
    if verb in ("skip-gate", "unskip-gate"):
        return {"name": verb, **_of_a_check(text)}
    if verb not in _ANSWERS:
        return {"name": verb, "text": text or None}
    if shown is None:
        raise BadInput("that is for the ticket; here, write a review comment or merge")
    target, text = _meant(verb, text, [each for each in shown if each.takes_waivers == (verb == "waive")], waiting)
    if verb in DRAFT_VERBS:  # ids keep their meaning from one version to the next, so edits can follow each other
        return {"name": "draft", "step": target.step, "text": f"{verb} {text}"}
    bound = {"name": verb, "step": target.step, "artifact": target.digest}
    if verb == "waive":
        return {**bound, **_of_a_check(text)}
    if verb != "choose":
        return {**bound, "text": text or None}
    number, rest = _first_word(text)
    if not (number.isdecimal() and len(number) < 7):
        raise BadInput("it needs the number of an option")
    return {**bound, "option": int(number), "text": rest or None}


def _meant(
    verb: str, text: str, shown: Sequence[DecisionTarget], waiting: Collection[DecisionTarget]
) -> tuple[DecisionTarget, str]:
    """The last thing posted, for the step that the text begins with if it names one; and the rest of the text."""
    if not shown:
        raise BadInput("nothing had been posted for a decision when that was said")
    steps = dict.fromkeys(each.step or "" for each in shown if each in waiting or each is shown[-1])
    word, rest = _first_word(text)
    # Feedback may begin with an ordinary word that is also a step's name. A fan-out's names have a hyphen.
    may_name = "-" in word or verb == "approve" or len(steps) > 1
    if named := [each for each in shown if may_name and each.step == word.strip("`")]:
        return named[-1], rest
    if len(steps) > 1:
        raise BadInput(f"it could be for several steps; name one after the command: {', '.join(steps)}")
    return shown[-1], text


def _first_word(text: str) -> tuple[str, str]:
    word, rest = [*text.split(maxsplit=1), "", ""][:2]
    return word, rest


def _of_a_check(text: str) -> dict[str, object]:
    check, _, note = text.partition("\n")
    return {"check": one_line(check.strip(" `"), 100) or None, "text": note.strip() or None}
