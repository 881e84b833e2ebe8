"""From what someone said to a command's fields. An answer is bound to what had been posted when they said it."""

from collections.abc import Sequence

from contracts.effects import About
from contracts.errors import BadInput
from contracts.run import MAX_NOTE_CHARS
from contracts.speech import DRAFT_VERBS, VERBS, Said
from contracts.text import one_line, suggest

_AT_A_GATE = ("approve", "revise", "ask", "choose", *DRAFT_VERBS)
_OF_A_CHECK = ("waive", "skip-gate", "unskip-gate")


def fields_of(said: Said, shown: Sequence[About] | None) -> dict[str, object]:
    """`shown` is what Forge had posted before, oldest first; None on a pull request. Raises BadInput."""
    verb, text = said
    if verb not in VERBS:
        raise BadInput(f"there is no such command; {suggest(verb, VERBS)}")
    if len(text) > MAX_NOTE_CHARS - 10:
        raise BadInput(f"the text is over {MAX_NOTE_CHARS:,} characters; shorten it")
    if verb in _OF_A_CHECK:
        check, _, note = text.partition("\n")
        return {"name": verb, "check": one_line(check.strip(" `"), 100) or None, "text": note.strip() or None}
    if verb not in _AT_A_GATE:
        return {"name": verb, "text": text or None}
    if shown is None:
        raise BadInput("that is for the ticket; here, write a review comment or merge")
    return _at_a_gate(verb, text, shown)


def _at_a_gate(verb: str, text: str, shown: Sequence[About]) -> dict[str, object]:
    word, rest = [*text.split(maxsplit=1), "", ""][:2]
    # Only a fan-out's steps are named. Feedback may begin with an ordinary word that is also a step's name.
    if named := [each for each in shown if each.step == word and ("-" in word or verb == "approve")]:
        shown, text = named, rest
    if not shown:
        raise BadInput("nothing had been posted for a decision when that was said")
    if verb in DRAFT_VERBS:  # ids keep their meaning from one version to the next, so edits can follow each other
        return {"name": "draft", "step": shown[-1].step, "text": f"{verb} {text}"}
    bound = {"name": verb, "step": shown[-1].step, "artifact": shown[-1].digest}
    if verb != "choose":
        return {**bound, "text": text or None}
    if not (word.isdecimal() and len(word) < 7):
        raise BadInput("it needs the number of an option")
    return {**bound, "option": int(word), "text": rest or None}
