"""The kinds of model provider and of connection that settings can name, and what each can do.

To add a kind, add an entry here and write the adapter module that it names. Other code asks an entry for a capability,
and never compares a kind's name.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

ReplyMode = Literal["tools", "schema"]


@dataclass(frozen=True, kw_only=True)
class ModelKind:
    adapter: str  # a module of adapters/models/ that meets `ModelAdapter`
    vendor: str  # `gen_ai.provider.name` in traces
    default_model: str = ""
    key_variable: str | None = None  # read unless the settings give api_key_env
    reply_mode: ReplyMode = "tools"
    needs_base_url: bool = False  # any server may speak this API, so the settings must name the server and the model
    unsupported_efforts: tuple[str, ...] = ()  # values of reasoning_effort
    is_local: bool = False  # Forge downloads the model and serves it on this machine
    is_free: bool = False  # a cost budget needs no prices for it


MODEL_KINDS: Mapping[str, ModelKind] = {
    "openai": ModelKind(
        adapter="responses", vendor="openai", default_model="gpt-6.2-sol", key_variable="OPENAI_API_KEY"
    ),
    "openai-chat": ModelKind(adapter="chat", vendor="openai", needs_base_url=True),
    "anthropic": ModelKind(
        adapter="anthropic",
        vendor="anthropic",
        default_model="claude-opus-5-6",
        key_variable="ANTHROPIC_API_KEY",
        unsupported_efforts=("minimal",),
    ),
    "local": ModelKind(
        adapter="local",
        vendor="local",
        default_model="HuggingFaceTB/SmolLM2-1.7B-Instruct",
        reply_mode="schema",  # small models' chat templates often drop function tools
        is_local=True,
        is_free=True,
    ),
}


@dataclass(frozen=True, kw_only=True)
class ConnectionKind:
    adapter: str  # a module of adapters/providers/ that meets `ConnectionAdapter`
    title: str  # the product's name, for messages
    is_tracker: bool
    is_code_host: bool
    default_url: str = ""  # with none, the settings must give base_url
    host_pattern: str = ""  # `forge init --project` chooses this kind for a host name that matches
    supports_app: bool = False  # it can authenticate as a GitHub App
    needs_email: bool = False  # its token works only together with the account's email
    needs_approvers: bool = False  # its permissions do not say who may approve, so a project must list them
    ticket_scope_pattern: str = r"[\w.-]+/[\w.-]+"  # for each entry of a project's `tickets`
    ticket_scope_remedy: str = "write each as OWNER/NAME"
    signature_header: str  # holds the HMAC-SHA256 of a webhook's body
    delivery_header: str  # holds a webhook's id


CONNECTION_KINDS: Mapping[str, ConnectionKind] = {
    "gitea": ConnectionKind(
        adapter="gitea",
        title="Gitea",
        is_tracker=True,
        is_code_host=True,
        signature_header="x-gitea-signature",
        delivery_header="x-gitea-delivery",
    ),
    "github": ConnectionKind(
        adapter="github",
        title="GitHub",
        is_tracker=True,
        is_code_host=True,
        default_url="https://github.com",
        host_pattern=r"github|\.ghe\.com$",
        supports_app=True,
        signature_header="x-hub-signature-256",
        delivery_header="x-github-delivery",
    ),
    "jira": ConnectionKind(
        adapter="jira",
        title="Jira",
        is_tracker=True,
        is_code_host=False,
        needs_email=True,
        needs_approvers=True,
        ticket_scope_pattern=r"[A-Z][A-Z0-9_]*",
        ticket_scope_remedy='list the Jira projects, as in ["SHOP"]',
        signature_header="x-hub-signature",
        delivery_header="x-atlassian-webhook-identifier",
    ),
}

# Pydantic accepts only the names above, and lists them in errors and schemas. A type checker cannot compute them.
if TYPE_CHECKING:
    ModelKindName = str
    ConnectionKindName = str
else:
    ModelKindName = Literal[tuple(MODEL_KINDS)]
    ConnectionKindName = Literal[tuple(CONNECTION_KINDS)]
