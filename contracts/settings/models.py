"""Settings for models, the roles that use them, and their budgets."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, PositiveInt, model_validator

from contracts.settings.fields import SecretName, Word, plain_url
from contracts.values import Name, Value

ProviderKind = Literal["openai", "openai-chat", "anthropic", "local"]

DEFAULT_MODELS = {
    "anthropic": "claude-opus-5-6",
    "openai": "gpt-6.2-sol",
    "local": "HuggingFaceTB/SmolLM2-1.7B-Instruct",
}
DEFAULT_KEY_VARIABLES: dict[ProviderKind, str] = {"anthropic": "ANTHROPIC_API_KEY", "openai": "OPENAI_API_KEY"}


class Prices(Value):
    """US dollars for a million tokens. A cache price that is left out is the input price."""

    input: float = Field(ge=0, allow_inf_nan=False)
    output: float = Field(ge=0, allow_inf_nan=False)
    cache_read: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    cache_write: float | None = Field(default=None, ge=0, allow_inf_nan=False)


class ProviderSettings(Value):
    kind: ProviderKind
    base_url: Annotated[Word, AfterValidator(plain_url)] | None = None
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
    def is_local(self) -> bool:
        """Whether Forge downloads the model and serves it on this machine."""
        return self.kind == "local"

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


class AgentSettings(Value):
    """What is left out comes from the built-in role of the same name."""

    provider: Name | None = None
    model: Word | None = None
    stronger_model: Word | None = None
    instructions: str | None = None
    tools: tuple[Name, ...] | None = None
    create_files: bool | None = None
    until: Literal["finish", "checks_pass"] | None = None


class Prompts(Value):
    system: str | None = None
    compaction: str | None = None


class ModelChoice(Value):
    provider: Name | None = None
    model: Word | None = None
