"""Applies a person's edit to a list of drafts."""

from common.text import first_word, one_line
from contracts.commands import DRAFT_VERBS
from stations.support.drafts.document import Draft, with_body
from stations.support.drafts.rules import MAX_DRAFTS, DraftRules


def edit_drafts(drafts: list[Draft], instruction: str, rules: DraftRules) -> list[Draft]:
    """`add TITLE`, `update ID [TITLE]`, `remove ID` or `exclude ID`. Further lines are the body. Raises ValueError."""
    first_line, _, body = instruction.strip().partition("\n")
    verb, rest = first_word(first_line)
    if verb not in DRAFT_VERBS:
        raise ValueError("say add, update, remove or exclude.")
    if verb == "add":
        return _added(drafts, rest, body, rules)
    name, title = first_word(rest)
    by_id = {each.id: each for each in drafts}
    draft = by_id.get(name.upper().rstrip(":"))
    if draft is None:
        raise ValueError(f"there is no '{one_line(name)}'. Choose from {', '.join(by_id)}.")
    if verb != "update" and title:
        raise ValueError(f"`{verb}` takes one id. Say it once for each.")
    if verb == "remove":
        del by_id[draft.id]
    elif verb == "exclude":
        by_id[draft.id] = draft.but(excluded=not draft.excluded)
    else:
        by_id[draft.id] = rules.checked(with_body(draft.but(title=title or draft.title), body))
    if all(each.excluded for each in by_id.values()):
        raise ValueError("that would leave none. Add another first, or cancel the run.")
    return list(by_id.values())


def _added(drafts: list[Draft], title: str, body: str, rules: DraftRules) -> list[Draft]:
    if len(drafts) >= MAX_DRAFTS:
        raise ValueError(f"there may be {MAX_DRAFTS} at most.")
    number = 1 + max((int(each.id[1:]) for each in drafts), default=0)
    draft = with_body(Draft(id=f"{rules.letter}{number}", title=title), body)
    return [*drafts, rules.checked(draft)]
