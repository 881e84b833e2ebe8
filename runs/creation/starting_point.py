"""Finds where a new run starts: its repositories, and any earlier run's work that it follows up."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from common.text import clip
from contracts.errors import BadInput
from contracts.facts import Change
from contracts.ports.sources import HostedRepositories, Source, Sources
from contracts.ports.store import Store
from contracts.run import Repository
from contracts.settings.projects import ProjectSettings
from runs.creation.request import RunRequest
from runs.finder import RunFinder
from stations.support.prompt.templates import render
from views.latest_tree import latest_tree
from workflows.kernel.state import State

MAX_EARLIER_GOAL_CHARS = 10_000
MAX_NAME_CHARS = 20


@dataclass(frozen=True)
class StartingPoint:
    source: Source
    others: Mapping[str, Repository] = field(default_factory=dict)  # by the names that their steps will have
    inherited: Change | None = None  # an earlier run's undelivered work
    background: str = ""  # what to add to the goal about that run


@dataclass(frozen=True)
class StartingPoints:
    projects: Mapping[str, ProjectSettings]
    sources: Sources
    hosted: HostedRepositories
    finder: RunFinder
    store: Store

    async def find(self, request: RunRequest) -> StartingPoint:
        if request.earlier is not None:
            if request.repos or request.base:
                raise BadInput("--from takes the repository and the base from that run. Leave out --repo and --base.")
            return await self._after(await self.finder.find(request.earlier))
        first, *further = request.repos or ["."]
        source = await self._source(request, first)
        others: dict[str, Repository] = {}
        for location in further:
            repository = (await self._source(request, location)).repository
            if repository.location in [each.location for each in (source.repository, *others.values())]:
                raise BadInput(f"{repository.location} is given twice. Give each repository once.")
            others[_name_for(repository, others)] = repository
        return StartingPoint(source, others)

    async def _source(self, request: RunRequest, location: str) -> Source:
        if request.project is None:
            return await self.sources.inspect(location, request.base)
        return Source(await self.hosted(self.projects[request.project].host, location, request.base))

    async def _after(self, earlier: State) -> StartingPoint:
        spec = earlier.spec
        facts = earlier.facts
        if spec.project:
            raise BadInput(
                "That run works through a pull request. Comment there, or give --pr with --base and its branch."
            )
        if spec.others:
            raise BadInput("--from follows up a run on one repository. Give --repo and --base for each branch instead.")
        if earlier.status == "running":
            raise BadInput("That run is still running. Let it finish or pause, or cancel it first.")
        summary = facts.change.summary if facts.change else ""
        goal = clip((await self.store.blobs.get(spec.goal)).decode(), MAX_EARLIER_GOAL_CHARS)
        background = "\n\n" + render("follow_up", goal=goal, summary=summary, reason=earlier.reason)
        base = facts.delivery.commit if facts.delivery else spec.repository.base
        source = await self.sources.inspect(spec.repository.location, base)
        snapshot = None if facts.delivery else (await latest_tree(self.store.journals, earlier)).snapshot
        inherited = Change(snapshot=snapshot, summary=summary) if snapshot else None
        return StartingPoint(source, inherited=inherited, background=background)


def _name_for(repository: Repository, taken: Mapping[str, Repository]) -> str:
    folder = repository.location.rstrip("/").rpartition("/")[2].removesuffix(".git")
    name = "-".join(re.findall("[A-Za-z0-9]+", folder))[:MAX_NAME_CHARS]
    return name if name[:1].isalpha() and name not in taken else f"repo{len(taken) + 2}"
