"""Draft epics and tasks. The Markdown that people approve is the only copy, so what is approved is what is made."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from common.text import one_line, suggest
from contracts.commands import DRAFT_VERBS
from contracts.station import Ports
from contracts.values import Value
from stations.support.assignment import Assignment

MAX_DRAFTS = 50

Kind = Literal["epics", "tasks"]

_HEADING = re.compile(r"^## ([ET]\d+): (.*)$", re.MULTILINE)
_ABOUT = re.compile(r"\s*(?:- )?(repo|repository|epic|excluded): *(.*?) *(?:\n|\Z)", re.IGNORECASE)


class Draft(Value):
    id: str
    title: str
    text: str = ""
    repository: str | None = None
    epic: str | None = None
    excluded: bool = False  # it stays in the list, and is neither made nor built


class Rules(NamedTuple):
    letter: str
    repositories: Sequence[str]
    epics: Sequence[str]

    @classmethod
    async def of(cls, kind: str, assignment: Assignment, artifacts: Mapping[str, str], ports: Ports) -> "Rules":
        epics = await included("epics", artifacts, ports) if kind == "tasks" else []
        return cls(kind[0].upper(), [assignment.repository.known_as, *assignment.others], [each.id for each in epics])

    def checked(self, draft: Draft) -> Draft:
        """With its repository's full name. Raises ValueError, with the remedy."""
        title, repository = one_line(draft.title, 200), draft.repository
        if not title:
            raise ValueError("each needs a title.")
        if repository is None and self.letter == "T" and len(self.repositories) > 1:
            raise ValueError(
                "a task is for one repository. "
                f"Add a line `repo: NAME` (or --repo), from {', '.join(self.repositories)}."
            )
        if repository is not None or self.letter == "T":
            named = [
                each
                for each in self.repositories
                if repository is None or f"/{each}".lower().endswith(f"/{repository}".lower()) or each == repository
            ]
            if len(named) != 1:
                raise ValueError(
                    f"'{one_line(repository or '')}' is not one of this run's repositories: "
                    f"{', '.join(self.repositories)}."
                )
            repository = named[0]
        if draft.epic is not None and draft.epic not in self.epics:
            raise ValueError(f"there is no epic '{one_line(draft.epic)}'; {suggest(draft.epic, self.epics)}")
        return draft.but(title=title, repository=repository)


async def included(kind: str, artifacts: Mapping[str, str], ports: Ports) -> list[Draft]:
    every = parse(await ports.read_text(artifacts[kind])) if kind in artifacts else []
    return [each for each in every if not each.excluded]


def show(drafts: Sequence[Draft]) -> str:
    return "\n".join(map(_section, drafts))


def _section(draft: Draft) -> str:
    about = {"Repository": draft.repository, "Epic": draft.epic, "Excluded": draft.excluded and "yes"}
    listed = "".join(f"- {name}: {value}\n" for name, value in about.items() if value)
    text = _HEADING.sub(r"#\g<0>", draft.text.strip())
    if _ABOUT.match(text):
        text = f"Notes.\n\n{text}"  # or its first line would be read back as one of the list's
    return "\n".join(filter(None, [f"## {draft.id}: {draft.title}\n", listed, text and f"{text}\n"]))


def parse(markdown: str) -> list[Draft]:
    parts = _HEADING.split(markdown)[1:]
    return [
        _with_body(Draft(id=id_, title=title), body)
        for id_, title, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True)
    ]


def _with_body(draft: Draft, body: str) -> Draft:
    while found := _ABOUT.match(body):
        key, body = found[1].lower(), body[found.end() :]
        value = found[2].strip("`")
        draft = draft.but(
            **{"excluded": {"excluded": value == "yes"}, "epic": {"epic": value.upper()}}.get(
                key, {"repository": value}
            )
        )
    return draft.but(text=body.strip() or draft.text)


def edit(drafts: list[Draft], instruction: str, rules: Rules) -> list[Draft]:
    """`add TITLE`, `update ID [TITLE]`, `remove ID` or `exclude ID`. Further lines are the text."""
    first, _, body = instruction.strip().partition("\n")
    verb, rest = [*first.split(maxsplit=1), "", ""][:2]
    if verb not in DRAFT_VERBS:
        raise ValueError("say add, update, remove or exclude.")
    if verb == "add":
        if len(drafts) >= MAX_DRAFTS:
            raise ValueError(f"there may be {MAX_DRAFTS} at most.")
        number = 1 + max((int(each.id[1:]) for each in drafts), default=0)
        return [*drafts, rules.checked(_with_body(Draft(id=f"{rules.letter}{number}", title=rest), body))]
    name, title = [*rest.split(maxsplit=1), "", ""][:2]
    by_id = {each.id: each for each in drafts}
    if (draft := by_id.get(name.upper().rstrip(":"))) is None:
        raise ValueError(f"there is no '{one_line(name)}'. Choose from {', '.join(by_id)}.")
    if verb != "update" and title:
        raise ValueError(f"`{verb}` takes one id. Say it once for each.")
    if verb == "remove":
        del by_id[draft.id]
    elif verb == "exclude":
        by_id[draft.id] = draft.but(excluded=not draft.excluded)
    else:
        by_id[draft.id] = rules.checked(_with_body(draft.but(title=title or draft.title), body))
    if all(each.excluded for each in by_id.values()):
        raise ValueError("that would leave none. Add another first, or cancel the run.")
    return list(by_id.values())
