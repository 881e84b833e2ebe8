"""What one command works with: the settings, the services built from them, and Temporal."""

import getpass
import os
import uuid
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from pydantic import ValidationError

from adapters.home import forge_home
from catalog.roles import resolve_roles
from catalog.settings_conflicts import find_conflicts
from common.documents import problems_of
from common.text import one_line, storable
from contracts.commands import MAX_NOTE_CHARS, Command
from contracts.errors import BadInput, StoreUnavailable
from contracts.settings.models import DEFAULT_KEY_VARIABLES, ProviderSettings
from forge.configuration import Configuration, Unconfirmed, find_configuration, read_configuration
from worker import Services
from workflows.kernel.fold import fold
from workflows.kernel.state import State

if TYPE_CHECKING:
    from temporalio.client import Client


class NotFound(BadInput):
    """Refuse: nothing has that name."""


class Session:
    def __init__(self, configuration: Configuration, *, chosen: bool = True) -> None:
        self.configuration, self.settings = configuration, configuration.settings
        self.home = forge_home()
        self.services = Services(self.settings, self.home)
        self.ui = self.settings.temporal.ui_url
        self._chosen = chosen
        self._client: Client | None = None

    @classmethod
    def open(cls, settings_file: Path | None, unconfirmed: Unconfirmed = "ignore") -> "Session":
        chosen = bool(settings_file or os.environ.get("FORGE_SETTINGS"))
        return cls(find_configuration(settings_file, forge_home(), unconfirmed), chosen=chosen)

    def for_run(self, state: State) -> "Session":
        """A run goes on with the settings file it began with, from any directory, unless another is named."""
        if self._chosen or (state.spec.ticket and self.configuration.path):
            return Session(read_configuration(self.configuration.path))
        if (path := state.spec.settings_path) and not Path(path).exists():
            raise BadInput(f"The run began with {path}, which is gone. Put it back, or give --settings.")
        return Session(read_configuration(Path(path) if path else self.configuration.path))

    def require_coherent(self) -> None:
        if problems := list(find_conflicts(self.settings, self.services.roles, self.services.plugins)):
            raise self.configuration.document.refusal(problems)
        projects = {f"projects.{name}": each.skills_path for name, each in self.settings.projects.items()}
        for table, skills in {"workspace": self.settings.workspace.skills_path, **projects}.items():
            if skills and not Path(skills).is_dir():
                raise BadInput(f"{table}.skills_path is {skills}, which is not a folder. Create it or remove the key.")

    def models_of(self, roles: Collection[str], project: str | None = None) -> list[tuple[ProviderSettings, str]]:
        """Each provider and model that these roles may call. Refuses if one has no provider or key."""
        known = resolve_roles(self.settings.for_project(project))
        compactor = ["compactor"] if known["compactor"].provider or known["compactor"].model else []
        found = {}
        for role in (known[name] for name in (*sorted(roles), *compactor) if name in known):
            provider = self.settings.provider_named(role.provider)
            if provider is None:
                keys = " or ".join(DEFAULT_KEY_VARIABLES.values())
                raise BadInput(f"No model is set. Export {keys}, or run `forge init` and fill in [provider].")
            self.services.models(provider)
            for model in filter(None, (role.model or provider.model, role.stronger_model)):
                found[provider.canonical(), model] = provider, model
        return list(found.values())

    def words(self, text: str | None) -> str | None:
        """What a person typed, fit for the record."""
        if len(text or "") > MAX_NOTE_CHARS:
            raise BadInput(f"The text is over {MAX_NOTE_CHARS:,} characters. Shorten it.")
        return self.services.redact(text or "").strip() or None

    async def connect(self) -> "Client":
        """Starts the embedded server if it is not running."""
        from adapters.programs.temporal import EmbeddedTemporal, connect_to_cluster

        if self.settings.temporal.address:
            return await connect_to_cluster(self.settings.temporal)
        client, server = await EmbeddedTemporal(self.home).connect()
        self.ui = server.ui
        return client

    def temporal_page(self, state: State) -> str | None:
        namespace = quote(self.settings.temporal.namespace, safe="") if self.settings.temporal.address else "default"
        return self.ui and f"{self.ui}/namespaces/{namespace}/workflows/{quote(state.spec.workflow_id, safe='')}"

    async def client(self) -> "Client":
        """For a process that stays up: one connection, which finds the server again by itself."""
        self._client = self._client or await self.connect()
        return self._client

    async def find_run(self, reference: str) -> State:
        prefix = run_prefix(reference)
        runs = self.services.store.runs
        named = storable(reference).strip()[:1000]
        found = (await runs.of_workflow(named) or await runs.of_ticket(named))[:1] or (
            await runs.starting_with(prefix) if prefix else []
        )
        if len(found) > 1:
            raise BadInput(f"{len(found)} runs begin with '{prefix}'. Give more of the id; `forge list` shows them.")
        if not found:
            raise NotFound(
                f"There is no run '{one_line(reference)}'. `forge list` shows those in this store; "
                "a run with a store of its own needs its --settings."
            )
        return await self.stored_state(found[0].run_id)

    async def has_lost_its_workflow(self, state: State) -> bool:
        """Whether a later run has its workflow id, which Temporal allows only once this run's workflow has closed."""
        if state.spec.has_its_own_queue:
            return False
        with suppress(StoreUnavailable):
            return (await self.services.store.runs.of_workflow(state.spec.workflow_id))[0].run_id != state.spec.run_id
        return False

    async def stored_state(self, run_id: str, known: State | None = None) -> State:
        return fold(await self.services.store.runs.events(run_id, known.number if known else 0), known)


def run_prefix(reference: str) -> str:
    return one_line(reference.strip().lower().removeprefix("forge-"))


def actor() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return None


def command_of(name: str, **fields: object) -> Command:
    try:
        return Command.model_validate({"id": str(uuid.uuid4()), "name": name, "actor": actor(), **fields})
    except ValidationError as error:
        key, message = next(problems_of(Command, error))
        raise BadInput(f"Cannot {name}: {key[0] if key else 'the command'}: {message}.") from None
