"""An operator's brakes, which stop the intake, the work and the writes of one project or of all."""

from collections.abc import Collection
from dataclasses import dataclass

from common.text import one_line, suggest
from contracts.errors import BadInput
from contracts.ports.store import EVERYTHING, Brakes


@dataclass(frozen=True)
class ProjectBrakes:
    """A project of None means every project."""

    brakes: Brakes
    projects: Collection[str]

    async def set(self, project: str | None, actor: str | None) -> None:
        await self.brakes.set(project or EVERYTHING, actor)

    async def release(self, project: str | None) -> None:
        await self.brakes.release(project or EVERYTHING)
        if project and (wider_brake := await self.brakes.reason(project)):
            raise BadInput(wider_brake)

    def require_known(self, project: str | None) -> None:
        if project is not None and project not in self.projects:
            remedy = suggest(project, self.projects) if self.projects else "the settings have none"
            raise BadInput(f"No project is called '{one_line(project)}'; {remedy}")
