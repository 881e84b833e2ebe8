"""`forge doctor`: try each real part, and say what to do about any that fails."""

from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from pathlib import Path

from adapters.git import source
from adapters.git.command import Git
from adapters.models import weights
from contracts.conversation import ModelRequest, SystemPrompt, UserPrompt
from contracts.errors import BadInput, ForgeError
from contracts.settings.models import ProviderSettings
from contracts.values import Value
from forge.cli.summary import duration
from forge.session import Session
from forge.terminal import warn
from runs.create import find_toolchain, require_runnable
from runs.definitions import find_definition
from stations.support.checks.runner import CheckOutcome, run_checks


class Diagnostic(Value):
    part: str
    ok: bool
    detail: str


async def examine(session: Session, repo: str | None) -> AsyncIterator[Diagnostic]:
    parts = {"settings": _settings, "git": _git, "store": _store, "sandbox": _sandbox, "temporal": _temporal}
    for part, trial in parts.items():
        yield await _try(part, partial(trial, session))
    for name, project in session.settings.projects.items():
        for part, connection, scopes in (
            ("tracker", project.tracker, project.ticket_scopes),
            ("code host", project.host, project.pull_scopes),
        ):
            for scope in scopes:
                yield await _try(part, partial(_rights, session, connection, scope, pushes=part == "code host"))
        yield await _try("approvers", partial(_approvers, session, name))
        for workflow in project.workflows.values():
            yield await _try("workflow", partial(_workflow, session, name, workflow))
    if repo is not None:
        async for finding in _repository(session, repo):
            yield finding
    try:
        for provider, model in session.models_of(session.services.roles.keys() - {"compactor"}):
            yield await _try("model", partial(_model, session, provider, model))
    except ForgeError as error:
        yield Diagnostic(part="model", ok=False, detail=str(error))
    finally:
        await session.services.close()


async def _repository(session: Session, location: str) -> AsyncIterator[Diagnostic]:
    """What a run does before its first model call: setup, the services, and every check on the base commit."""
    services = session.services

    async def announce(text: str) -> None:
        warn(f"{'':7}{text}")

    try:
        repository = (await source.inspect(location, None)).repository
        toolchain = await find_toolchain(session, repository, None)
        require_runnable(toolchain, session.settings)
        async with services.workbenches.open(repository, None, toolchain, announce) as bench:
            async for outcome in run_checks(bench, toolchain.checks, _say_nothing, max_output_chars=3000):
                yield Diagnostic(part="check", ok=outcome.passed, detail=services.redact(_describe_check(outcome)))
    except ForgeError as error:
        yield Diagnostic(part="setup", ok=False, detail=services.redact(str(error)))


async def _say_nothing(text: str) -> None:
    """Each check gets one line when it ends, so its start is not announced."""


def _describe_check(outcome: CheckOutcome) -> str:
    check, ended = outcome
    if outcome.passed:
        return f"{check.name} ({duration(ended.duration_ms)})"
    return f"{check.name} ({ended.describe()}):\n{ended.explained()}"


async def _try(part: str, trial: Callable[[], Awaitable[str]]) -> Diagnostic:
    try:
        return Diagnostic(part=part, ok=True, detail=await trial())
    except ForgeError as error:
        return Diagnostic(part=part, ok=False, detail=str(error))


async def _settings(session: Session) -> str:
    session.require_coherent()
    return f"{session.configuration.document.name}, {len(session.services.plugins)} tools"


async def _git(session: Session) -> str:
    return await Git(Path("/")).line("version")


async def _store(session: Session) -> str:
    store = session.services.store
    await store.blobs.get(await store.blobs.put(b"forge doctor"))
    return f"{store.database.engine.url.database}, {len(await store.runs.starting_with())} runs"


async def _sandbox(session: Session) -> str:
    return await session.services.sandbox.probe()


async def _temporal(session: Session) -> str:
    client = await session.connect()
    return client.service_client.config.target_host + (f", Web UI at {session.ui}" if session.ui else "")


async def _rights(session: Session, connection: str, scope: str, *, pushes: bool) -> str:
    services = session.services
    rights = await services.connections[connection].probe(scope)
    if not pushes:
        await services.connections[connection].changed(scope, 0)
        return rights
    repository = await services.pin(connection, scope)
    await services.workspaces.try_pushing(repository)
    return f"{rights}, and git may push there"


async def _approvers(session: Session, name: str) -> str:
    project = session.services.connections.project(name)
    await project.trust.require_approvers()
    return f"{name}: {', '.join(project.settings.approvers) or 'whoever may write'}"


async def _workflow(session: Session, project: str, name: str) -> str:
    if not (await find_definition(session, name)).tickets:
        raise BadInput(f"projects.{project}.workflows names '{name}', which does not have tickets = true.")
    return f"{project} can use {name}"


async def _model(session: Session, provider: ProviderSettings, model: str) -> str:
    if provider.kind == "local" and not weights.is_ready(model) and not weights.is_path(model):
        return f"{model} was not tried: the first run downloads it"
    messages = (SystemPrompt(text="Answer in one word."), UserPrompt(text="Say OK."))
    reply = await session.services.models(provider).reply(ModelRequest(model=model, messages=messages))
    return f"{model} answered" + (f", for {reply.usage.total_tokens} tokens" if reply.usage else "")
