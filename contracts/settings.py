"""The schema of `forge.settings.toml`. Every key has a default, and secrets are named, never written."""

import re
import string
from collections.abc import Mapping
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, PositiveInt, StringConstraints, model_validator

from contracts.checks import Argument, Check, Ecosystem, Glob, InsidePath, Invocation, Service, VariableName
from contracts.tools import Capability
from contracts.values import Name, Value

Word = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, pattern=r"^[^\x00\n]*$")]
ProviderKind = Literal["openai", "openai-chat", "anthropic", "local"]

DEFAULT_MODELS = {
    "anthropic": "claude-opus-5-6",
    "openai": "gpt-6.2-sol",
    "local": "HuggingFaceTB/SmolLM2-1.7B-Instruct",
}
OPERATOR_TOKEN = "FORGE_OPERATOR_TOKEN"
DEFAULT_KEY_VARIABLES: dict[ProviderKind, str] = {"anthropic": "ANTHROPIC_API_KEY", "openai": "OPENAI_API_KEY"}


def _plain_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("write a full address, such as http://127.0.0.1:8080/v1")
    if parts.username or parts.password or parts.query:
        raise ValueError("leave credentials and queries out of the address, and name their variable instead")
    return url


def _host(entry: str) -> str:
    if (
        not re.fullmatch(r"((\*\.)?[A-Za-z0-9_.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?", entry)
        or urlsplit(f"//{entry}").port == 0
    ):
        raise ValueError("write a host, host:port or *.domain, with no scheme or path")
    return entry


def _variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError("give the name of an environment variable, such as MODEL_KEY, not its value")
    return name


def _template(text: str) -> str:
    for _, field, specification, conversion in string.Formatter().parse(text):
        if field not in (None, "run", "slug", "title", "summary", "ticket") or specification or conversion:
            raise ValueError("a template can use only {run}, {slug}, {title}, {summary} and {ticket}")
    return text


def _repository_name(name: str) -> str:
    if not re.fullmatch(r"[\w-][\w.-]*/[\w.-]*[\w-]", name, re.ASCII) or name.endswith(".git"):
        raise ValueError("write OWNER/NAME, such as acme/shop")
    return name


RepositoryName = Annotated[Word, AfterValidator(_repository_name)]
SecretName = Annotated[Word, AfterValidator(_variable_name)]
Template = Annotated[Argument, Field(min_length=1), AfterValidator(_template)]


class Prices(Value):
    """US dollars for a million tokens. A cache price that is left out is the input price."""

    input: float = Field(ge=0, allow_inf_nan=False)
    output: float = Field(ge=0, allow_inf_nan=False)
    cache_read: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    cache_write: float | None = Field(default=None, ge=0, allow_inf_nan=False)


class ProviderSettings(Value):
    kind: ProviderKind
    base_url: Annotated[Word, AfterValidator(_plain_url)] | None = None
    api_key_env: SecretName | None = None
    default_model: Word | None = None
    replies: Literal["tools", "schema"] | None = None
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = None
    max_output_tokens: PositiveInt | None = None
    context_tokens: PositiveInt = 8192
    timeout_ms: PositiveInt = 900_000
    store: bool = False
    prices: Mapping[str, Prices] = {}
    allowed_models: tuple[Word, ...] = ()  # that a project may choose, besides the default

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.kind == "openai-chat" and not (self.base_url and self.default_model):
            raise ValueError("kind 'openai-chat' needs both base_url and default_model")
        if self.kind == "anthropic" and self.reasoning_effort == "minimal":
            raise ValueError("kind 'anthropic' has no reasoning_effort 'minimal'; use 'low' or 'none'")
        return self

    @property
    def model(self) -> str:
        return self.default_model or DEFAULT_MODELS[self.kind]

    @property
    def key_variable(self) -> str | None:
        return self.api_key_env or DEFAULT_KEY_VARIABLES.get(self.kind)

    @property
    def reply_mode(self) -> Literal["tools", "schema"]:
        # Small models' chat templates often drop function tools.
        return self.replies or ("schema" if self.kind == "local" else "tools")


class Limits(Value):
    max_agent_turns: PositiveInt = 200
    max_repair_turns: int = Field(default=8, ge=0)
    max_parallel_nodes: PositiveInt = 3
    max_total_tokens: PositiveInt = 5_000_000
    max_cost_usd: float | None = Field(default=None, gt=0)
    workflow_timeout_ms: PositiveInt | None = None
    max_active_runs: PositiveInt = 10
    max_daily_cost_usd: float | None = Field(default=None, gt=0)


class Compaction(Value):
    local_trigger_chars: int = Field(default=400_000, ge=1000)
    server_threshold_tokens: int | None = Field(default=None, ge=1000)
    keep_recent_messages: int = Field(default=12, ge=0)


class ToolSettings(Value):
    plugins_path: Word | None = None
    plugin_python: Word | None = None
    allowed_commands: tuple[Word, ...] | None = None
    command_timeout_ms: PositiveInt = 120_000
    max_command_output_chars: int = Field(default=20_000, ge=200, le=1_000_000)


class CheckSettings(Value):
    commands: Annotated[tuple[Check, ...], Field(max_length=50)] | None = None
    setup: tuple[Invocation, ...] | None = None
    setup_again: Literal["ask", "allow"] = "ask"
    fix: tuple[Invocation, ...] = ()
    services: tuple[Service, ...] = ()
    env: Mapping[VariableName, Argument] = {}

    @model_validator(mode="after")
    def _distinct_names(self) -> Self:
        if len({check.name for check in self.commands or ()}) < len(self.commands or ()):
            raise ValueError("two commands have the same name; give each its own `name`")
        return self


class IndexSettings(Value):
    kind: Ecosystem
    url: Annotated[Word, AfterValidator(_plain_url)]
    scope: Annotated[Word, StringConstraints(pattern=r"^@[\w.-]+$")] | None = None
    username: Word | None = None
    password_env: SecretName | None = None  # with no username, a bearer token


class ContainerLimits(Value):
    memory_mb: int = Field(default=8192, ge=16)
    processes: int = Field(default=2048, ge=8)
    cpus: float | None = Field(default=None, ge=0.1, allow_inf_nan=False)


class SandboxSettings(Value):
    kind: Literal["auto", "podman", "bubblewrap", "none"] = "auto"
    image: Word | None = None
    containerfile: InsidePath | None = None
    allowed_hosts: tuple[Annotated[Word, AfterValidator(_host)], ...] = ()
    indexes: tuple[IndexSettings, ...] = ()
    read_only_paths: tuple[Word, ...] = ()
    limits: ContainerLimits = ContainerLimits()

    @model_validator(mode="after")
    def _one_image(self) -> Self:
        if self.image and self.containerfile:
            raise ValueError("set image or containerfile, not both")
        if (self.image or self.containerfile) and self.kind not in ("auto", "podman"):
            raise ValueError(f"kind '{self.kind}' uses no image; remove one or the other")
        return self


class AgentSettings(Value):
    """What is left out comes from the built-in role of the same name."""

    provider: Name | None = None
    model: Word | None = None
    stronger_model: Word | None = None
    instructions: str | None = None
    tools: tuple[Name, ...] | None = None
    create_files: bool | None = None
    until: Literal["finish", "checks_pass"] | None = None


class MemorySettings(Value):
    database_path: Word | None = None
    database_url_env: SecretName | None = None
    recall_messages: int | None = Field(default=None, ge=4)
    keep_days: int = Field(default=90, ge=1, le=36_500)

    @model_validator(mode="after")
    def _one_database(self) -> Self:
        if self.database_path and self.database_url_env:
            raise ValueError("set database_path or database_url_env, not both")
        return self


class WorkspaceSettings(Value):
    max_files: int = Field(default=400, ge=0)
    max_file_chars: PositiveInt = 16_000
    max_context_chars: int = Field(default=60_000, ge=0)
    max_changed_file_bytes: PositiveInt = 5_000_000
    frozen_paths: tuple[Glob, ...] = ()
    protected_paths: tuple[Glob, ...] = (
        ".github/workflows/",
        ".github/actions/",
        ".gitea/workflows/",
        ".gitlab-ci.yml",
        ".circleci/",
        ".ci/",
        "Jenkinsfile",
        "CODEOWNERS",
    )
    skills_path: Word | None = None


class GitSettings(Value):
    author: Annotated[Word, StringConstraints(pattern=r"^[^<>\n]+ <[^<>\n]+>$")] | None = None
    branch: Template = "forge/{slug}-{run}"
    commit: Template = "{title}\n\n{summary}"
    pull_request_title: Template = "{title}"


class Prompts(Value):
    system: str | None = None
    compaction: str | None = None


class TemporalSettings(Value):
    address: Word | None = None
    namespace: Word = "default"
    task_queue: Word = "forge"
    ui_url: Annotated[Word, AfterValidator(_plain_url)] | None = None
    tls: bool = False  # implied by any of the keys below
    tls_ca_file: Word | None = None
    tls_cert_file: Word | None = None
    tls_key_file: Word | None = None
    tls_server_name: Word | None = None
    api_key_env: SecretName | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if bool(self.tls_cert_file) != bool(self.tls_key_file):
            raise ValueError("set both tls_cert_file and tls_key_file, or neither")
        if self.is_secure and not self.address:
            raise ValueError("TLS and API keys are for a cluster; set its address")
        return self

    @property
    def is_secure(self) -> bool:
        return bool(self.tls or self.tls_ca_file or self.tls_cert_file or self.tls_server_name or self.api_key_env)


class WorkerSettings(Value):
    sandbox_slots: PositiveInt = 8
    shutdown_grace_ms: int = Field(default=120_000, ge=0)


class ConnectionSettings(Value):
    kind: Literal["gitea", "github", "jira"]
    base_url: Annotated[Word, AfterValidator(_plain_url)] | None = None
    token_env: SecretName | None = None
    token_file: Word | None = None
    email: Word | None = None
    app_id: PositiveInt | None = None
    installation_id: PositiveInt | None = None
    private_key_env: SecretName | None = None
    webhook_secret_env: SecretName | None = None
    timeout_ms: PositiveInt = 30_000
    settle_ms: int = Field(default=5000, ge=0)
    write_interval_ms: int | None = Field(default=None, ge=0)
    epic_type: Word = "Epic"
    task_type: Word = "Task"

    @model_validator(mode="after")
    def _complete(self) -> Self:
        app = [self.app_id, self.installation_id, self.private_key_env]
        if any(app) and not (all(app) and self.kind == "github"):
            raise ValueError("a GitHub App needs kind 'github', app_id, installation_id and private_key_env")
        if sum(map(bool, (self.token_env, self.token_file, self.app_id))) != 1:
            raise ValueError("set one of token_env, token_file and, for a GitHub App, app_id")
        if self.kind != "github" and not self.base_url:
            raise ValueError(f"kind '{self.kind}' needs base_url, the address that you open in a browser")
        if self.kind == "jira" and not self.email:
            raise ValueError("kind 'jira' needs the email of the account that the token belongs to")
        return self

    @property
    def url(self) -> str:
        return (self.base_url or "https://github.com").rstrip("/")


class ModelChoice(Value):
    provider: Name | None = None
    model: Word | None = None


class ProjectSettings(Value):
    tracker: Name
    code_host: Name | None = None
    repositories: tuple[RepositoryName, ...] = Field(min_length=1, max_length=100)
    tickets: tuple[Word, ...] = Field(default=(), max_length=100)
    components: Mapping[Word, RepositoryName] = {}
    approvers: tuple[Word, ...] = ()
    contributors: tuple[Word, ...] = ()
    poll_seconds: int = Field(default=60, ge=0, le=86_400)
    workflows: Mapping[Word, Word] = {}
    allow_yolo: bool = False
    statuses: Mapping[Literal["started", "review", "done"], Word] = {}
    draft_pull_requests: bool = False
    checks_wait_seconds: int = Field(default=600, ge=0, le=86_400)
    without_checks: Literal["review", "block"] = "review"
    proposals: RepositoryName | None = None
    skills_path: Word | None = None
    models: Mapping[Name, ModelChoice] = {}

    @property
    def host(self) -> str:
        return self.code_host or self.tracker

    @property
    def ticket_scopes(self) -> tuple[str, ...]:
        return self.tickets or self.repositories

    def spelt(self, key: str) -> str:
        """A ticket's or pull request's key as these settings spell it, since providers ignore case."""
        known = {each.lower(): each for each in (*self.pull_scopes, *self.ticket_scopes)}
        scope, mark, number = key.rpartition("#" if "#" in key else "-")
        return f"{known.get(scope.lower(), scope)}{mark}{number}"

    @property
    def pull_scopes(self) -> tuple[str, ...]:
        return (*self.repositories, *filter(None, [self.proposals]))


class Settings(Value):
    version: Literal[1] = 1
    capabilities: tuple[Capability, ...] = ("read", "write", "exec")
    local_roots: tuple[Word, ...] = ()
    provider: ProviderSettings | None = None
    providers: Mapping[Name, ProviderSettings] = {}
    limits: Limits = Limits()
    compaction: Compaction = Compaction()
    tools: ToolSettings = ToolSettings()
    checks: CheckSettings = CheckSettings()
    sandbox: SandboxSettings = SandboxSettings()
    agents: Mapping[Name, AgentSettings] = {}
    memory: MemorySettings = MemorySettings()
    workspace: WorkspaceSettings = WorkspaceSettings()
    git: GitSettings = GitSettings()
    prompts: Prompts = Prompts()
    temporal: TemporalSettings = TemporalSettings()
    worker: WorkerSettings = WorkerSettings()
    connections: Mapping[Name, ConnectionSettings] = {}
    projects: Mapping[Name, ProjectSettings] = {}
    repository_checks: Mapping[RepositoryName, CheckSettings] = {}

    def for_project(self, name: str | None) -> "Settings":
        """With the project's choice of models laid over the roles."""
        agents = dict(self.agents)
        for role, choice in self.projects[name].models.items() if name and name in self.projects else ():
            agents[role] = agents.get(role, AgentSettings()).but(**dict(choice), stronger_model=None)
        return self.but(agents=agents)

    def projects_at(self, connection: str | None, scope: str, *, pulls: bool = False) -> list[str]:
        """Those whose tickets, or whose pull requests, are there."""
        return [
            name
            for name, each in self.projects.items()
            if connection in (None, each.host if pulls else each.tracker)
            and scope.lower() in map(str.lower, each.pull_scopes if pulls else each.ticket_scopes)
        ]

    def provider_named(self, name: str | None) -> ProviderSettings | None:
        return self.provider if name is None else self.providers.get(name)

    def secret_variables(self) -> set[str]:
        providers = filter(None, [self.provider, *self.providers.values()])
        named = [provider.key_variable for provider in providers] + [each.password_env for each in self.sandbox.indexes]
        named.append(self.temporal.api_key_env)
        for each in self.connections.values():
            named += [each.token_env, each.private_key_env, each.webhook_secret_env]
        return set(
            filter(None, [*named, *DEFAULT_KEY_VARIABLES.values(), self.memory.database_url_env, OPERATOR_TOKEN])
        )
