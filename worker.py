"""Builds the adapters from the settings, and the workers that use them."""

import asyncio
import logging
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Generic, TypeVar, cast
from urllib.parse import unquote, urlsplit

import sqlalchemy as sa

from adapters import caches
from adapters.egress.route import EgressRouter
from adapters.git import source
from adapters.git.branches import Pusher
from adapters.mcp import SdkClients
from adapters.models import Models
from adapters.models.local import weights
from adapters.network import company_proxies
from adapters.notifications.addresses import secrets_in
from adapters.notifications.sender import AppriseSender
from adapters.programs.installer import LLAMA_SERVER, find_program
from adapters.providers import Connections
from adapters.providers.operations import operations
from adapters.sandbox import choose_sandbox, wants_podman
from adapters.skills import merge_skills
from adapters.store import SqlStore
from adapters.store.fleet.presence import SqlPresence
from adapters.store.notifications import ObservedRuns, SqlUnsentEffects
from adapters.temporal import Temporal, has_search_attributes
from adapters.temporal_activities import TemporalActivities
from adapters.temporal_schedules import TemporalSchedules
from adapters.web import ProxiedWeb
from adapters.workbench.platforms import Platforms
from adapters.workbench.workbench import SandboxedWorkbenches
from adapters.workspace.workspaces import GitWorkspaces
from agent.runner import AgentResources
from agent.tools.discovery import discover
from agent.tools.plugins import plugin_tools
from catalog.roles import SHIPPED_TOOLS, resolve_roles
from common.text import Redactor
from common.worker_id import worker_id
from contracts.errors import BadInput
from contracts.ports.agent import Role
from contracts.ports.agent.tools import SHELL, Plugin
from contracts.ports.sandbox import Sandbox
from contracts.ports.store import Runs
from contracts.run import Repository, RunFlags
from contracts.settings import Settings
from contracts.settings.workbench import WorkspaceSettings
from runs.creation.authority import describe_authority
from runs.creation.branch_names import BranchNames
from runs.creation.changed_settings import AuthorityCheck
from runs.creation.creator import RunCreator
from runs.creation.earlier_run import EarlierRuns
from runs.creation.forks import Forks
from runs.creation.models import ProvidedModel, RoleModels
from runs.creation.pull_start import PullStarts
from runs.creation.recipes import Recipes
from runs.creation.scheduled import ScheduledRequests
from runs.creation.starting_point import StartingPoints
from runs.definitions import Definitions
from runs.effects.executor import EffectExecutor
from runs.effects.notifications import Notifications
from runs.event_log import EventLog
from runs.export import Exporter
from runs.finder import RunFinder
from runs.migration import Migrations
from runs.recovery import Recovery
from runs.rehearsal import Rehearsal
from runs.steps.runner import StepRunner
from runs.takeover import Takeover
from stations.support.images import show_image
from tickets.admission import Admitter
from tickets.conversation.interpreter import Interpreter
from tickets.conversation.responder import Responder
from tickets.holds import HoldWatcher
from tickets.intake.inbox import Intake
from tickets.notifier import TicketNotifier
from tickets.outbox import Outbox
from tickets.proposals import ProposalPublisher
from tickets.pull_admission import PullAdmitter
from views.projections import Projection, RunStates
from views.tickets.notices import fold_notices
from workflows.kernel.fold import fold

if TYPE_CHECKING:
    from temporalio.client import Client
    from temporalio.worker import Worker

    from activities.workers import ActivityWorkers

log = logging.getLogger("forge")


Part = TypeVar("Part")


class _cached_until_reload(Generic[Part]):
    """Like `cached_property`, for a part that keeps a setting which `Services.reload` can change."""

    def __init__(self, build: Callable[["Services"], Part]) -> None:
        self._build = build

    def __get__(self, services: "Services", owner: type) -> Part:
        parts = services.reloadable_parts
        if self not in parts:
            parts[self] = self._build(services)
        return cast(Part, parts[self])


@dataclass(eq=False)
class Services:
    """Builds each part when it is first needed, so that looking at a run needs no key and no sandbox.

    Each part is given the others that it uses, and never this object. A `cached_property` lasts as long as the process,
    so a part that needs the projects, limits or schedules is either `_cached_until_reload` or given `newest_settings`.
    """

    settings: Settings
    home: Path
    settings_path: Path | None = None
    flags: RunFlags = field(default_factory=RunFlags)  # `settings` has them applied
    say: Callable[[str], None] = log.info
    warn: Callable[[str], None] = log.warning
    reloadable_parts: dict[object, object] = field(default_factory=dict, init=False, repr=False)

    def reload(self, settings: Settings) -> None:
        """Takes up new projects, limits and schedules. Work in flight keeps the parts that it began with."""
        self.settings = settings
        self.connections.settings = settings
        self.reloadable_parts.clear()

    def newest_settings(self) -> Settings:
        return self.settings

    # Adapters

    @cached_property
    def store(self) -> SqlStore:
        memory = self.settings.memory
        if memory.database_url_env is None:
            return SqlStore(sa.URL.create("sqlite", database=memory.database_path or str(self.home / "forge.db")))
        if not (url := os.environ.get(memory.database_url_env)):
            raise BadInput(f"{memory.database_url_env} is not set. Export the database's address in it.")
        return SqlStore(url)

    @cached_property
    def plugins(self) -> Mapping[str, Plugin]:
        custom = self.settings.tools.plugins_path
        return discover(SHIPPED_TOOLS, Path(custom) if custom else None)

    @cached_property
    def roles(self) -> Mapping[str, Role]:
        return resolve_roles(self.settings)

    @cached_property
    def authority(self) -> bytes:
        # Part of a notification's address may also occur in a pinned setting, and adding one must stop no run.
        redact = Redactor(self._credentials(), self.connections.known_tokens)
        return redact(describe_authority(self.settings, self.plugins).decode()).encode()

    @cached_property
    def redact(self) -> Redactor:
        addresses = [os.environ.get(each.url_env, "").strip() for each in self.settings.notifications.values()]
        of_addresses = [secret for address in addresses for secret in secrets_in(address)]
        return Redactor([*self._credentials(), *of_addresses], self.connections.known_tokens)

    def _credentials(self) -> list[str]:
        """Every secret but the addresses of notifications."""
        names = self.settings.but(notifications={}).secret_variables()
        names |= {name for plugin in self.plugins.values() for name in plugin.manifest.environment}
        names |= {name for server in self.settings.mcp.values() for name in server.secret_variables}
        values = [os.environ[name].strip() for name in names if name in os.environ]
        passwords = [unquote(urlsplit(value).password or "") for value in values if "://" in value]
        passwords += [proxy.password for proxy in company_proxies()]
        return [*values, *passwords]

    @cached_property
    def models(self) -> Models:
        return Models(os.environ)

    @property
    def _router(self) -> EgressRouter:
        return EgressRouter(self.settings.sandbox, self._own_servers)

    @cached_property
    def sandbox(self) -> Sandbox:
        return choose_sandbox(self._router, self.home)

    @_cached_until_reload
    def mcp_clients(self) -> SdkClients:
        return SdkClients(self.settings, self.sandbox, os.environ, show_image)

    @cached_property
    def web(self) -> ProxiedWeb:
        return ProxiedWeb(self._router.public_rule)

    @cached_property
    def workspaces(self) -> GitWorkspaces:
        return self._workspaces(self.settings.workspace)

    @cached_property
    def connections(self) -> Connections:
        return Connections(self.settings, os.environ)

    def _workspaces(self, settings: WorkspaceSettings) -> GitWorkspaces:
        return GitWorkspaces(self.home, self.store.blobs, settings, self.redact, self.connections.git_settings)

    async def pin(self, connection: str, name: str, base: str | None = None) -> Repository:
        return await self.workspaces.pin(connection, name, self.connections.host(connection), base)

    @cached_property
    def workbenches(self) -> SandboxedWorkbenches:
        return self._workbenches(self.workspaces)

    def _workbenches(self, workspaces: GitWorkspaces) -> SandboxedWorkbenches:
        return SandboxedWorkbenches(
            self.home, workspaces, Platforms(self.sandbox, workspaces, self.settings.tools.allowed_commands or ())
        )

    async def sweep(self) -> None:
        """Remove the containers and workspaces that this machine's dead workers left."""
        await self.sandbox.sweep()
        await asyncio.to_thread(self.workspaces.sweep)

    async def close(self) -> None:
        await self.models.close()
        await self.connections.close()

    @cached_property
    def temporal(self) -> Temporal:
        return Temporal(self.settings.temporal, self.home)

    def _own_servers(self) -> list[tuple[str, int]]:
        """Temporal, the store and the company's proxy, which no sandbox may reach, whatever the settings allow."""
        servers = [*self.temporal.addresses(), *((proxy.host, proxy.port) for proxy in company_proxies())]
        database = self.store.database.engine.url
        if database.get_backend_name() != "sqlite":
            servers.append((database.host or "127.0.0.1", database.port or 5432))
        return servers

    async def _prepare_machine(self, models: Sequence[ProvidedModel]) -> None:
        """Tries the sandbox, downloads the local models, and starts Temporal."""
        sandbox = await self.sandbox.probe()
        if "Warning" in sandbox:
            self.warn(f"The sandbox is {sandbox}.")
        for provider, name in models:
            if provider.is_local:
                await find_program(LLAMA_SERVER)
                await asyncio.to_thread(weights.gguf_file, name)
        await self.temporal.client()

    def _agent_resources(self, project: str | None) -> AgentResources:
        settings = self.settings.for_project(project)
        workspaces = self.workspaces
        own = settings.projects.get(project or "")
        if own and own.skills_path:
            skills = merge_skills(self.home, settings.workspace.skills_path, own.skills_path)
            workspaces = self._workspaces(settings.workspace.but(skills_path=str(skills)))
            caches.hold(skills, workspaces)
        tools = plugin_tools(self.plugins, self.sandbox, settings.tools.plugin_python, os.environ)
        is_shipped = self.plugins[SHELL].is_shipped
        has_shell = is_shipped and self.sandbox.isolates and settings.tools.allowed_commands is None
        if is_shipped and not has_shell:
            del tools[SHELL]
        roles = resolve_roles(settings, shell=has_shell)
        return AgentResources(
            settings,
            roles,
            tools,
            self.models,
            workspaces,
            self._workbenches(workspaces),
            has_shell,
            self.mcp_clients,
            self.web,
            self.models.forwarder,
        )

    # Runs

    @cached_property
    def executor(self) -> EffectExecutor:
        pusher = Pusher(self.workspaces)
        every = {
            "create_branch": pusher,
            "push": pusher,
            **operations(self.connections, self.store.blobs, self.store.effects),
        }
        every["notify"] = self.notification_sender
        return EffectExecutor(
            self.store.effects, self.store.brakes, every, self.redact, self.connections.settle_seconds
        )

    @cached_property
    def states(self) -> RunStates:
        return Projection(self.store.runs, fold)

    @cached_property
    def finder(self) -> RunFinder:
        return RunFinder(self.store.runs, self.states)

    @cached_property
    def event_log(self) -> EventLog:
        return EventLog(self._notifying_runs)

    @cached_property
    def exporter(self) -> Exporter:
        return Exporter(self.store, self.workspaces, self.executor)

    @cached_property
    def recovery(self) -> Recovery:
        return Recovery(self._notifying_runs, self.states, self.temporal)

    def takeover(self, task_queue: str) -> Takeover:
        presence = SqlPresence(self.store.database, task_queue, worker_id())
        return Takeover(presence, TemporalActivities(self.temporal, task_queue), self.store.held_work)

    @cached_property
    def definitions(self) -> Definitions:
        return Definitions(self.store.revisions, self.roles)

    @cached_property
    def migrations(self) -> Migrations:
        return Migrations(self.store.runs, self.states, self.store.revisions)

    @_cached_until_reload
    def recipes(self) -> Recipes:
        return Recipes(
            self.settings, self.workspaces, self.store.blobs, self.redact, not wants_podman(self.settings.sandbox)
        )

    @_cached_until_reload
    def rehearsal(self) -> Rehearsal:
        return Rehearsal(self.recipes, self._agent_resources(None), self.store, self.redact)

    @_cached_until_reload
    def role_models(self) -> RoleModels:
        return RoleModels(self.settings, self.models)

    @_cached_until_reload
    def authority_check(self) -> AuthorityCheck:
        return AuthorityCheck(self.authority, self.flags, self.store.blobs, self.recipes)

    @_cached_until_reload
    def creator(self) -> RunCreator:
        return RunCreator(
            settings=self.settings,
            settings_path=self.settings_path,
            flags=self.flags,
            authority=self.authority,
            store=self.store,
            definitions=self.definitions,
            starting_points=StartingPoints(self.settings.projects, source, self.pin, self.workspaces, self.warn),
            earlier_runs=EarlierRuns(self.finder, self.store, source, self.workspaces, self.connections.project),
            pull_starts=PullStarts(self.connections.project, self.pin, self.workspaces),
            branches=self._branch_names,
            recipes=self.recipes,
            models=self.role_models,
            prepare_machine=self._prepare_machine,
            redact=self.redact,
            warn=self.warn,
        )

    @_cached_until_reload
    def forks(self) -> Forks:
        return Forks(
            settings=self.settings,
            settings_path=self.settings_path,
            store=self.store,
            authority_check=self.authority_check,
            branches=self._branch_names,
            models=self.role_models,
            prepare_machine=self._prepare_machine,
            redact=self.redact,
        )

    @property
    def _branch_names(self) -> BranchNames:
        return BranchNames(self.settings.git.branch, source, self.workspaces)

    @_cached_until_reload
    def steps(self) -> StepRunner:
        resources = cache(self._agent_resources)
        projects = self.connections.project
        return StepRunner(
            self.store, self.event_log, resources, projects, self.newest_settings, self.authority, self.redact
        )

    # Notifications and schedules

    @cached_property
    def notification_sender(self) -> AppriseSender:
        return AppriseSender(self.settings, os.environ, stop=asyncio.Event())

    @cached_property
    def notifications(self) -> Notifications:
        return Notifications(
            destinations=self.settings.notifications,
            runs=self.store.runs,
            states=self.states,
            unsent=SqlUnsentEffects(self.store.database),
            executor=self.executor,
            redact=self.redact,
            settings_path=str(self.settings_path) if self.settings_path else None,
            stop=self.notification_sender.stop,
        )

    async def finish_notifications(self) -> None:
        if self.settings.notifications:
            await self.notifications.finish()

    @property
    def _notifying_runs(self) -> Runs:
        if not self.settings.notifications:
            return self.store.runs
        return ObservedRuns(self.store.database, lambda: self.notifications)

    @cached_property
    def schedules(self) -> TemporalSchedules:
        return TemporalSchedules(self.temporal, self.settings.temporal.task_queue)

    @_cached_until_reload
    def scheduled_requests(self) -> ScheduledRequests:
        folder = self.settings_path.parent if self.settings_path else Path.cwd()
        return ScheduledRequests(self.settings, folder, self.schedules, source, self.recovery)

    # Tickets

    @_cached_until_reload
    def intake(self) -> Intake:
        return Intake(self.store, self.states, self.settings, self.connections.project, self.redact)

    @cached_property
    def notifier(self) -> TicketNotifier:
        projects = self.connections.project
        proposals = ProposalPublisher(self.store, self.executor, projects, self.workspaces, self.pin)
        notices = Projection(self.store.runs, fold_notices)
        return TicketNotifier(self.store, notices, self.executor, projects, proposals, self.settings.console)

    @cached_property
    def hold_watcher(self) -> HoldWatcher:
        return HoldWatcher(self.store, self.states, self.notifier, self.newest_settings)

    @cached_property
    def outbox(self) -> Outbox:
        interpreter = Interpreter(self.store, self.newest_settings, self.models, self.authority, self.redact)
        responder = Responder(self.store.blobs, interpreter)
        return Outbox(self.store, self.states, self.temporal, self.recovery, self.executor, self.notifier, responder)

    @_cached_until_reload
    def admitter(self) -> Admitter:
        return Admitter(
            settings=self.settings,
            runs=self.store.runs,
            blobs=self.store.blobs,
            executor=self.executor,
            states=self.states,
            inbox=self.store.inbox,
            projects=self.connections.project,
            sources=source,
            definitions=self.definitions,
            creator=self.creator,
            scheduled=self.scheduled_requests,
            pulls=PullAdmitter(self.connections.project, self.store.blobs, self.creator, self.executor, self.redact),
            notifier=self.notifier,
            redact=self.redact,
            say=self.say,
        )

    # Temporal workers. Their modules import the SDK, which is slow, and most commands start none.

    def workflow_worker(self, client: "Client", task_queue: str) -> "Worker":
        from activities.events import EventActivities
        from activities.workers import workflow_worker

        events = EventActivities(self.event_log, self.migrations, partial(has_search_attributes, client))
        return workflow_worker(client, task_queue, events)

    def activity_workers(self, client: "Client", task_queue: str) -> "ActivityWorkers":
        from activities.steps import StepActivities
        from activities.tickets import AdmissionActivities, TicketActivities
        from activities.workers import ActivityWorkers

        return ActivityWorkers(
            client=client,
            task_queue=task_queue,
            steps=StepActivities(lambda: self.steps, self.executor),
            tickets=TicketActivities(lambda: self.intake, self.notifier, self.redact),
            admissions=AdmissionActivities(lambda admission: self.admitter.admit(admission)),
            sandbox_slots=self.settings.worker.sandbox_slots,
            sweep=self.sweep,
            close_models=self.models.close,
        )
