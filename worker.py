"""Builds the adapters from the settings, and starts workers on them."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

import sqlalchemy as sa

from adapters.egress.route import EgressRouter
from adapters.git.branches import Pusher
from adapters.git.workspaces import GitWorkspaces
from adapters.models import Models
from adapters.providers import Connections
from adapters.providers.operations import operations
from adapters.sandbox import choose_sandbox
from adapters.skills import merge_skills
from adapters.store import SqlStore
from adapters.workbench import SandboxedWorkbenches
from agent.runner import AgentResources
from agent.tools.discovery import discover
from agent.tools.plugins import plugin_tools
from catalog.roles import SHIPPED_TOOLS, resolve_roles
from common.text import Redactor
from contracts.errors import BadInput
from contracts.ports.agent import Role
from contracts.ports.sandbox import Sandbox
from contracts.ports.tools import Plugin
from contracts.run import SEARCH_ATTRIBUTES, Admission, Repository
from contracts.settings import Settings
from contracts.settings.workbench import WorkspaceSettings
from runs.authority import describe_authority
from runs.effects.executor import EffectExecutor
from tickets.intake.inbox import Intake
from tickets.notifier import TicketNotifier
from tickets.proposals import ProposalPublisher

if TYPE_CHECKING:
    from temporalio.client import Client
    from temporalio.worker import Worker, WorkflowRunner

    from activities.outside import OutsideActivities
    from runs.steps.runner import StationActivities

ADMISSIONS_AT_ONCE = 4
WORKFLOWS_CACHED = 200  # a parked run that drops out is replayed when it next moves

# These do no I/O on import, so the workflow sandbox need not load them again for every run.
PURE_MODULES = (
    *("common", "contracts", "stations", "catalog", "pydantic", "pydantic_core", "annotated_types", "pathspec"),
    *(f"workflows.{name}" for name in ("calls", "inputs", "kernel", "notify", "visibility")),
)


@dataclass(frozen=True)
class Services:
    """Each part is built when it is first needed, so that looking at a run needs no key and no sandbox."""

    settings: Settings
    home: Path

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
        return self.redact(describe_authority(self.settings, self.plugins).decode()).encode()

    @cached_property
    def redact(self) -> Redactor:
        names = self.settings.secret_variables()
        names |= {name for plugin in self.plugins.values() for name in plugin.manifest.environment}
        values = [os.environ[name].strip() for name in names if name in os.environ]
        passwords = [unquote(urlsplit(value).password or "") for value in values if "://" in value]
        return Redactor([*values, *passwords], self.connections.known_tokens)

    @cached_property
    def models(self) -> Models:
        return Models(os.environ)

    @cached_property
    def sandbox(self) -> Sandbox:
        return choose_sandbox(EgressRouter(self.settings.sandbox, self._own_servers), self.home)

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
        return SandboxedWorkbenches(
            self.home, self.workspaces, self.sandbox, self.settings.tools.allowed_commands or ()
        )

    async def sweep(self) -> None:
        """Remove the containers and workspaces that this machine's dead workers left."""
        await self.sandbox.sweep()
        await asyncio.to_thread(self.workspaces.sweep)

    async def close(self) -> None:
        await self.models.close()
        await self.connections.close()

    def _own_servers(self) -> list[tuple[str, int]]:
        """Temporal and the store, which no sandbox may reach, whatever the settings allow."""
        from adapters.programs.temporal import EmbeddedTemporal

        servers = [("127.0.0.1", port) for port in EmbeddedTemporal(self.home).ports()]
        if address := self.settings.temporal.address:
            cluster = urlsplit(f"//{address}")
            servers.append((cluster.hostname or "", cluster.port or 7233))
        database = self.store.database.engine.url
        if database.get_backend_name() != "sqlite":
            servers.append((database.host or "127.0.0.1", database.port or 5432))
        return servers

    def station_activities(self) -> "StationActivities":
        from runs.steps.runner import StationActivities

        return StationActivities(
            self.store, cache(self._agent_resources), self.connections.project, self.authority, self.redact
        )

    def _agent_resources(self, project: str | None) -> AgentResources:
        settings, workspaces, benches = self.settings.for_project(project), self.workspaces, self.workbenches
        if own_skills := project in settings.projects and settings.projects[project or ""].skills_path:
            skills = merge_skills(self.home, settings.workspace.skills_path, own_skills)
            workspaces = self._workspaces(settings.workspace.but(skills_path=str(skills)))
            benches = SandboxedWorkbenches(self.home, workspaces, self.sandbox, settings.tools.allowed_commands or ())
        tools = plugin_tools(self.plugins, self.sandbox, settings.tools.plugin_python, os.environ)
        return AgentResources(settings, resolve_roles(settings), tools, self.models, workspaces, benches)

    @cached_property
    def executor(self) -> EffectExecutor:
        pusher = Pusher(self.workspaces)
        every = {"create_branch": pusher, "push": pusher, **operations(self.connections, self.store.blobs)}
        return EffectExecutor(
            self.store.effects, self.store.brakes, every, self.redact, self.connections.settle_seconds
        )

    @cached_property
    def notifier(self) -> TicketNotifier:
        proposals = ProposalPublisher(self.store, self.executor, self.connections.project, self.workspaces, self.pin)
        return TicketNotifier(self.store, self.executor, self.connections.project, proposals)

    @cached_property
    def intake(self) -> Intake:
        return Intake(self.store, self.settings, self.connections.project, self.redact)

    def outside_activities(self) -> "OutsideActivities":
        from activities.outside import OutsideActivities

        return OutsideActivities(self.executor, self.notifier, self.intake)


async def has_search_attributes(client: "Client") -> bool:
    from temporalio.api.operatorservice.v1 import ListSearchAttributesRequest
    from temporalio.service import RPCError

    request = ListSearchAttributesRequest(namespace=client.namespace)
    try:
        listed = await client.operator_service.list_search_attributes(request, timeout=timedelta(seconds=10))
    except RPCError:
        return False
    return all(name in listed.custom_attributes for name in SEARCH_ATTRIBUTES)


def workflow_runner() -> "WorkflowRunner":
    from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

    return SandboxedWorkflowRunner(restrictions=SandboxRestrictions.default.with_passthrough_modules(*PURE_MODULES))


def workflow_worker(client: "Client", services: Services, task_queue: str) -> "Worker":
    """Takes decisions and answers queries. By itself it starts no work."""
    from temporalio.worker import Worker

    from activities.records import RecordActivities
    from workflows.poll import ForgePoll
    from workflows.ticket import ForgeTicket

    records = RecordActivities(services.store.runs, services.store.revisions, partial(has_search_attributes, client))
    return Worker(
        client,
        task_queue=task_queue,
        workflows=[ForgeTicket, ForgePoll],
        activities=[records.load_run, records.record_events, records.is_searchable, records.vet_migration],
        graceful_shutdown_timeout=timedelta(seconds=10),  # to finish recording
        workflow_runner=workflow_runner(),
        max_cached_workflows=WORKFLOWS_CACHED,
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
    )


@asynccontextmanager
async def activity_workers(
    client: "Client",
    services: Services,
    task_queue: str,
    *,
    stations: bool = True,
    effects: bool = True,
    grace: timedelta = timedelta(),
    admit: Callable[[Admission], Awaitable[None]] | None = None,
) -> AsyncIterator[None]:
    from temporalio.worker import Worker

    from activities.records import DoorActivities
    from workflows.calls import door_queue, effect_queue, station_queue

    outside, run_station = services.outside_activities(), services.station_activities().run_station
    queues: dict[str, list[Callable[..., object]]] = {}
    if effects:
        queues[effect_queue(task_queue)] = [outside.apply_effect, outside.announce, outside.poll_project, run_station]
    if stations:
        await services.sweep()
        queues[station_queue(task_queue)] = [run_station]
    if admit:
        queues[door_queue(task_queue)] = [DoorActivities(admit).admit_run]
    slots = {
        door_queue(task_queue): ADMISSIONS_AT_ONCE,
        station_queue(task_queue): services.settings.worker.sandbox_slots,
    }
    often = timedelta(seconds=1)  # a cancel reaches an activity in the answer to a heartbeat
    workers = [
        Worker(
            client,
            task_queue=queue,
            activities=activities,
            max_heartbeat_throttle_interval=often,
            graceful_shutdown_timeout=grace,
            max_concurrent_activities=slots.get(queue, 100),
        )
        for queue, activities in queues.items()
    ]
    running = [asyncio.create_task(worker.run()) for worker in workers]
    try:
        await asyncio.sleep(0)
        yield
    finally:
        stopping = asyncio.gather(*(worker.shutdown() for worker in workers), *running)
        if grace:
            await asyncio.sleep(0)
            logging.getLogger("forge").info("Finishing the calls in flight, for %d s at most.", grace.total_seconds())
        await stopping
        await services.models.close()
