"""Turns a request into a stored run. Whatever can be refused is refused before anything is spent."""

import uuid
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from pydantic import ValidationError

from catalog import library
from catalog.graph.includes import for_repositories
from catalog.graph.validation import roles_used
from common.naming import fill
from common.text import Redactor, one_line
from contracts.definition import Definition
from contracts.errors import BadInput
from contracts.events import Event, RunStarted
from contracts.ports.sources import Sources
from contracts.ports.store import Store
from contracts.recipes import Recipe
from contracts.run import Authority, Repository, RunFlags, RunSpec
from contracts.settings import Settings
from runs.creation.models import ProvidedModel, RoleModels
from runs.creation.recipes import Recipes
from runs.creation.request import RunRequest
from runs.creation.starting_point import StartingPoints
from runs.definitions import Definitions
from workflows.kernel.fold import fold
from workflows.kernel.state import State


@dataclass(frozen=True)
class RunCreator:
    settings: Settings
    settings_path: Path | None
    flags: RunFlags  # `settings` has them applied
    authority: bytes  # the safety-relevant settings, as a run pins them
    store: Store
    definitions: Definitions
    starting_points: StartingPoints
    sources: Sources
    recipes: Recipes
    models: RoleModels
    prepare_machine: Callable[[Sequence[ProvidedModel]], Awaitable[None]]
    redact: Redactor
    warn: Callable[[str], None]

    async def create(self, request: RunRequest) -> State:
        goal = self.redact(request.checked_goal())
        definition = await self.definitions.find(request.workflow)
        start = await self.starting_points.find(request)
        repository = start.source.repository
        graph = _graph_for(definition, sorted(start.others))
        admission = request.admission
        run_id = admission.run_id if admission else str(uuid.uuid4())
        title = one_line(goal.splitlines()[0])
        branch = fill(self.settings.git.branch, run_id, title, ticket=request.ticket.key if request.ticket else None)
        models = self.models.require(roles_used(definition), request.project)
        recipe = await self._pin(repository, request, branch)
        other_recipes = {name: await self._pin(each, request, branch) for name, each in start.others.items()}
        await self.prepare_machine(models)
        if uncommitted := start.source.uncommitted:
            commit = repository.base[:12]
            self.warn(f"The run starts from commit {commit}. Your uncommitted changes ({uncommitted}) are left out.")
        file = str(library.locate(request.workflow)) if library.is_file(request.workflow) else None
        shared_queue = self.settings.temporal.task_queue
        spec = RunSpec(
            run_id=run_id,
            workflow_id=admission.workflow_id if admission else f"forge-{run_id}",
            title=title,
            goal=await self.store.blobs.put((goal + start.background).encode()),
            repository=repository,
            others=start.others,
            definition=graph,
            definition_digest=definition.digest,
            definition_path=file,
            settings_path=str(self.settings_path) if self.settings_path else None,
            authority=Authority(
                flags=self.flags,
                settings=await self.store.blobs.put(self.authority),
                definition_file=definition.digest if file else None,
                recipe=recipe,
                other_recipes=other_recipes,
            ),
            max_parallel_nodes=self.settings.limits.max_parallel_nodes,
            mode="shared" if admission else "local",
            task_queue=shared_queue if admission else f"{shared_queue}-{run_id}",
            passes_gates=request.yes,
            branch=branch,
            inherited=start.inherited,
            project=request.project,
            ticket=request.ticket,
            author=self.settings.git.author or start.source.author,
        )
        first = Event(number=1, at=datetime.now(UTC), body=RunStarted(spec=spec))
        await self.store.runs.append(run_id, [first], "running")
        return fold([first])

    async def _pin(self, repository: Repository, request: RunRequest, branch: str) -> Recipe:
        recipe = await self.recipes.unsettled(repository, request.given_checks())
        await self.sources.require_free_branch(repository, branch)
        return recipe


def _graph_for(definition: Definition, others: Sequence[str]) -> Definition:
    if others and not any(step.fan_out for step in definition.steps.values()):
        raise BadInput(
            f"'{definition.name}' works on one repository. Give one --repo, or a workflow that fans out, such as task."
        )
    try:
        return for_repositories(definition, others)
    except ValidationError:
        raise BadInput(
            f"With {len(others) + 1} repositories there are too many steps, or their names are too long. Give fewer."
        ) from None
