"""Skills are folders with a SKILL.md. The first prompt lists them, and the model reads those it needs."""

import re
from collections.abc import Sequence
from contextlib import suppress

from common.text import one_line
from contracts.errors import ToolError
from contracts.ports.workspace import SKILLS, Workspace
from contracts.values import Value

MAX_SKILLS = 50

_IN_REPOSITORY = re.compile(r"\.(agents|claude|forge|github)/skills/[^/]+/SKILL\.md")
_DESCRIPTION = re.compile(r"^description:[ \t]*(?:[>|][+-]?)?(.*(?:\n[ \t]+.*)*)", re.MULTILINE)


class Skill(Value):
    name: str
    path: str
    description: str


def find_skills(workspace: Workspace, files: Sequence[str]) -> tuple[Skill, ...]:
    """A repository's skill overrides the operator's of the same name."""
    paths = []
    with suppress(ToolError):
        paths = [f"{SKILLS}/{entry.name}/SKILL.md" for entry in workspace.entries(SKILLS)]
    paths += filter(_IN_REPOSITORY.fullmatch, files)
    skills = {}
    for path in paths:
        if text := workspace.read_text(path, 4000):
            name = one_line(path.split("/")[-2])
            skills[name] = Skill(name=name, path=path, description=_describe(text))
    return tuple(skills[name] for name in sorted(skills)[:MAX_SKILLS])


def _describe(text: str) -> str:
    declared = _DESCRIPTION.search(text)
    return one_line(declared[1].strip().strip("\"'") if declared else text.lstrip("-# \n"), 300)
