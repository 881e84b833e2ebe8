"""What a draft must satisfy, whether a model wrote it or a person edited it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from common.text import one_line, suggest
from contracts.station import Ports
from stations.support.assignment import Assignment
from stations.support.drafts.document import Draft, included_drafts

MAX_DRAFTS = 50


class DraftRules(NamedTuple):
    letter: str  # that ids begin with: E for epics, T for tasks
    repositories: Sequence[str]
    epics: Sequence[str]

    @classmethod
    async def of(cls, kind: str, assignment: Assignment, artifacts: Mapping[str, str], ports: Ports) -> "DraftRules":
        epics = await included_drafts("epics", artifacts, ports) if kind == "tasks" else []
        return cls(
            letter=kind[0].upper(),
            repositories=[assignment.repository.known_as, *assignment.others],
            epics=[each.id for each in epics],
        )

    def checked(self, draft: Draft) -> Draft:
        """The draft with its repository's full name. Raises ValueError, with the remedy."""
        title = one_line(draft.title, 200)
        if not title:
            raise ValueError("each needs a title.")
        repository = self._default_repository() if draft.repository is None else self._full_name(draft.repository)
        if draft.epic is not None and draft.epic not in self.epics:
            raise ValueError(f"there is no epic '{one_line(draft.epic)}'; {suggest(draft.epic, self.epics)}")
        return draft.but(title=title, repository=repository)

    def _default_repository(self) -> str | None:
        if self.letter != "T":
            return None
        if len(self.repositories) > 1:
            raise ValueError(
                "a task is for one repository. "
                f"Add a line `repo: NAME` (or --repo), from {', '.join(self.repositories)}."
            )
        return self.repositories[0]

    def _full_name(self, name: str) -> str:
        matches = [each for each in self.repositories if f"/{each}".lower().endswith(f"/{name}".lower())]
        if len(matches) != 1:
            raise ValueError(
                f"'{one_line(name)}' is not one of this run's repositories: {', '.join(self.repositories)}."
            )
        return matches[0]
