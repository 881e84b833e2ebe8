"""From a person's request to a stored run. Everything that can be refused is, before anything is spent."""

import asyncio
import shlex
import shutil
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from adapters.git import source
from adapters.models import weights
from adapters.programs.installer import LLAMA_SERVER, find_program
from adapters.sandbox import wants_podman
from catalog import detection, library
from catalog.validation import roles_used
from contracts.checks import Check, Toolchain
from contracts.errors import BadInput
from contracts.events import Event, RunStarted
from contracts.facts import Change
from contracts.naming import fill
from contracts.run import MAX_GOAL_CHARS, Authority, Repository, RunSpec
from contracts.settings import Settings
from contracts.text import clip, one_line
from forge.looking import work_so_far
from forge.session import Session
from forge.terminal import warn
from stations.prompting import render
from workflows.fold import fold
from workflows.state import State

_SHELL_OPERATORS = {"&&", "||", "|", ";", ">", ">>", "<", "2>&1", "&"}


@dataclass(frozen=True)
class Request:
    goal: str
    repo: str | None = None
    base: str | None = None
    workflow: str = "change"
    checks: Sequence[str] = ()
    no_checks: bool = False
    earlier: str | None = None  # a run to follow up


async def create_run(session: Session, request: Request) -> State:
    services, settings = session.services, session.settings
    session.require_coherent()
    goal = services.redact(_goal(request.goal))
    path = library.locate(request.workflow)
    definition = library.load(path, services.roles)
    (repository, author, uncommitted), inherited, background = await _starting_point(session, request)
    models = session.models_of(roles_used(definition))
    toolchain = await find_toolchain(session, repository, _checks_given(request))
    require_runnable(toolchain, settings)
    run_id, title = str(uuid.uuid4()), one_line(goal.splitlines()[0])
    branch = fill(settings.git.branch, run_id, title)
    await source.require_free_branch(repository, branch)
    if "Warning" in (sandbox := await services.sandbox.probe()):
        warn(f"The sandbox is {sandbox}.")
    for model in (model for provider, model in models if provider.kind == "local"):
        await find_program(LLAMA_SERVER)
        await asyncio.to_thread(weights.gguf_file, model)
    await session.connect()
    if uncommitted:
        warn(
            f"The run starts from commit {repository.base[:12]}. Your uncommitted changes ({uncommitted}) are left out."
        )
    own_file = path.parent != library.BUILT_IN
    spec = RunSpec(
        run_id=run_id,
        title=title,
        goal=await services.store.blobs.put((goal + background).encode()),
        repository=repository,
        definition=definition,
        definition_digest=definition.digest,
        definition_path=str(path) if own_file else None,
        settings_path=str(session.configuration.path) if session.configuration.path else None,
        authority=Authority(
            settings=await services.store.blobs.put(services.authority),
            definition_file=definition.digest if own_file else None,
            toolchain=toolchain,
        ),
        max_parallel_nodes=settings.limits.max_parallel_nodes,
        task_queue=f"{settings.temporal.task_queue}-{run_id}",
        branch=branch,
        inherited=inherited,
        author=settings.git.author or author,
    )
    first = Event(number=1, at=datetime.now(UTC), body=RunStarted(spec=spec))
    await services.store.runs.append(run_id, [first], "running")
    return fold([first])


async def _starting_point(session: Session, request: Request) -> tuple[source.Source, Change | None, str]:
    """The repository, the undelivered work to go on from, and what to add to the goal."""
    if request.earlier is None:
        return await source.inspect("." if request.repo is None else request.repo, request.base), None, ""
    if request.repo or request.base:
        raise BadInput("--from takes the repository and the base from that run. Leave out --repo and --base.")
    state = await session.find_run(request.earlier)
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
    toolchain = detection.choose_toolchain(paths, texts, session.settings.checks, given)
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


def _checks_given(request: Request) -> list[Check] | None:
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
