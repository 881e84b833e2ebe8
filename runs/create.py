"""From a person's request to a stored run. Everything that can be refused is, before anything is spent."""

import asyncio
import re
import shlex
import shutil
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from pydantic import ValidationError

from adapters.git import source
from adapters.models import weights
from adapters.programs.installer import LLAMA_SERVER, find_program
from adapters.sandbox import wants_podman
from catalog import library
from catalog.graph.includes import for_repositories
from catalog.graph.validation import roles_used
from catalog.toolchains import detection
from common.naming import fill
from common.text import clip, one_line
from contracts.checks import Check, Toolchain
from contracts.definition import Definition
from contracts.errors import BadInput
from contracts.events import Event, RunStarted
from contracts.facts import Change
from contracts.run import MAX_GOAL_CHARS, Admission, Authority, Repository, RunSpec, SourceTicket
from contracts.settings import Settings
from forge.local.status import work_so_far
from forge.session import Session
from forge.terminal import warn
from runs.definitions import find_definition
from stations.support.prompt.templates import render
from workflows.kernel.fold import fold
from workflows.kernel.state import State

_SHELL_OPERATORS = {"&&", "||", "|", ";", ">", ">>", "<", "2>&1", "&"}


@dataclass(frozen=True)
class RunRequest:
    goal: str
    repos: Sequence[str] = ()
    base: str | None = None
    workflow: str = "change"
    checks: Sequence[str] = ()
    no_checks: bool = False
    earlier: str | None = None  # a run to follow up
    yes: bool = False
    admission: Admission | None = None  # set when the workflow was started through Temporal
    project: str | None = None  # then `repos` are names on its code host, and the run opens pull requests
    ticket: SourceTicket | None = None


async def create_run(session: Session, request: RunRequest) -> State:
    services, settings = session.services, session.settings
    session.require_coherent()
    goal = services.redact(_goal(request.goal))
    definition = await find_definition(session, request.workflow)
    (repository, author, uncommitted), inherited, background = await _starting_point(session, request)
    others = await _other_repositories(session, request, repository)
    graph = _graph(definition, sorted(others))
    run_id = request.admission.run_id if request.admission else str(uuid.uuid4())
    title = one_line(goal.splitlines()[0])
    branch = fill(settings.git.branch, run_id, title, ticket=request.ticket.key if request.ticket else None)
    models = session.models_of(roles_used(definition), request.project)
    toolchains = {name: await _pin(session, each, request, branch) for name, each in {"": repository, **others}.items()}
    await _make_ready(session, [model for provider, model in models if provider.kind == "local"])
    if uncommitted:
        warn(
            f"The run starts from commit {repository.base[:12]}. Your uncommitted changes ({uncommitted}) are left out."
        )
    file = str(library.locate(request.workflow)) if library.is_file(request.workflow) else None
    queue = settings.temporal.task_queue
    spec = RunSpec(
        run_id=run_id,
        workflow_id=request.admission.workflow_id if request.admission else f"forge-{run_id}",
        title=title,
        goal=await services.store.blobs.put((goal + background).encode()),
        repository=repository,
        others=others,
        definition=graph,
        definition_digest=definition.digest,
        definition_path=file,
        settings_path=str(session.configuration.path) if session.configuration.path else None,
        authority=Authority(
            settings=await services.store.blobs.put(services.authority),
            definition_file=definition.digest if file else None,
            toolchain=toolchains.pop(""),
            other_toolchains=toolchains,
        ),
        max_parallel_nodes=settings.limits.max_parallel_nodes,
        task_queue=queue if request.admission else f"{queue}-{run_id}",
        passes_gates=request.yes,
        branch=branch,
        inherited=inherited,
        project=request.project,
        ticket=request.ticket,
        author=settings.git.author or author,
    )
    first = Event(number=1, at=datetime.now(UTC), body=RunStarted(spec=spec))
    await services.store.runs.append(run_id, [first], "running")
    return fold([first])


async def _pin(session: Session, repository: Repository, request: RunRequest, branch: str) -> Toolchain:
    toolchain = await find_toolchain(session, repository, _checks_given(request))
    if request.ticket and not toolchain.checks:
        raise BadInput(
            f"No checks could be detected in {repository.name}, so nothing would verify the change. "
            f'An operator can set them under [repository_checks."{repository.name}"].'
        )
    require_runnable(toolchain, session.settings)
    await source.require_free_branch(repository, branch)
    return toolchain


async def _make_ready(session: Session, local_models: Sequence[str]) -> None:
    if "Warning" in (sandbox := await session.services.sandbox.probe()):
        warn(f"The sandbox is {sandbox}.")
    for model in local_models:
        await find_program(LLAMA_SERVER)
        await asyncio.to_thread(weights.gguf_file, model)
    await session.client()


async def _source(session: Session, request: RunRequest, location: str) -> source.Source:
    if request.project is None:
        return await source.inspect(location, request.base)
    repository = await session.services.pin(session.settings.projects[request.project].host, location, request.base)
    return source.Source(repository, source.DEFAULT_AUTHOR)


async def _other_repositories(session: Session, request: RunRequest, first: Repository) -> dict[str, Repository]:
    others: dict[str, Repository] = {}
    for location in request.repos[1:]:
        found = (await _source(session, request, location)).repository
        name = "-".join(re.findall("[A-Za-z0-9]+", found.location.rstrip("/").rpartition("/")[2].removesuffix(".git")))[
            :20
        ]
        if found.location in [each.location for each in (first, *others.values())]:
            raise BadInput(f"{found.location} is given twice. Give each repository once.")
        others[name if name[:1].isalpha() and name not in others else f"repo{len(others) + 2}"] = found
    return others


def _graph(definition: Definition, others: Sequence[str]) -> Definition:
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


async def _starting_point(session: Session, request: RunRequest) -> tuple[source.Source, Change | None, str]:
    """The repository, the undelivered work to go on from, and what to add to the goal."""
    if request.earlier is None:
        return await _source(session, request, request.repos[0] if request.repos else "."), None, ""
    if request.repos or request.base:
        raise BadInput("--from takes the repository and the base from that run. Leave out --repo and --base.")
    state = await session.find_run(request.earlier)
    if state.spec.project:
        raise BadInput("That run works through a pull request. Comment there, or give --pr with --base and its branch.")
    if state.spec.others:
        raise BadInput("--from follows up a run on one repository. Give --repo and --base for each branch instead.")
    if state.status == "running":
        raise BadInput("That run is still running. Let it finish or pause, or cancel it first.")
    spec, facts = state.spec, state.facts
    summary = facts.change.summary if facts.change else ""
    goal = (await session.services.store.blobs.get(spec.goal)).decode()
    background = "\n\n" + render("follow_up", goal=clip(goal, 10_000), summary=summary, reason=state.reason)
    found = await source.inspect(
        spec.repository.location, facts.delivery.commit if facts.delivery else spec.repository.base
    )
    snapshot = None if facts.delivery else await work_so_far(session, state)
    return found, Change(snapshot=snapshot, summary=summary) if snapshot else None, background


async def find_toolchain(session: Session, repository: Repository, given: Sequence[Check] | None) -> Toolchain:
    mirror = await session.services.workspaces.mirror(repository)
    paths = list(await mirror.entries())
    texts = await mirror.read(detection.files_to_read(paths))
    checks = session.settings.repository_checks.get(repository.name or "", session.settings.checks)
    toolchain = detection.choose_toolchain(paths, texts, checks, given)
    if session.services.redact.finds(toolchain.canonical().encode()):
        raise BadInput(
            "A check or checks.env holds the value of a secret, which repository code must not see. Remove it."
        )
    return toolchain


def require_runnable(toolchain: Toolchain, settings: Settings) -> None:
    if not toolchain.checks and toolchain.origin != "none":
        raise BadInput(
            "No checks are set or could be detected, so nothing would verify the change. "
            'Give one, as in --check "make test", set checks.commands, or pass --no-checks.'
        )
    only_the_hosts_programs = not (toolchain.setup or "PATH" in toolchain.env or wants_podman(settings.sandbox))
    for check in toolchain.checks if only_the_hosts_programs else ():
        program = check.argv[0]
        if "/" not in program and not shutil.which(program):
            raise BadInput(
                f"The check `{check.name}` needs '{program}', which is not on PATH. Install it, or give --check."
            )


def _goal(text: str) -> str:
    if len(text) > MAX_GOAL_CHARS:
        raise BadInput(f"The goal is over {MAX_GOAL_CHARS:,} characters. Put the detail in a file, and name that.")
    if not text.strip():
        raise BadInput('The goal is empty. Say what to do, as in: forge run "fix the rounding in totals"')
    return text.strip()


def _checks_given(request: RunRequest) -> list[Check] | None:
    if request.checks and request.no_checks:
        raise BadInput("--check and --no-checks contradict each other. Give one of them.")
    return [] if request.no_checks else [_parse_check(command) for command in request.checks] or None


def _parse_check(command: str) -> Check:
    try:
        check = Check.model_validate(shlex.split(command))
    except ValueError:
        raise BadInput(f"--check '{one_line(command)}' is not a command. Check its quotes and its length.") from None
    if _SHELL_OPERATORS & set(check.argv) or "=" in check.argv[0]:
        remedy = "Give --check once for each command, or write: --check \"sh -c '...'\""
        raise BadInput(f"--check '{one_line(command)}' needs a shell, and Forge uses none. {remedy}")
    return check
