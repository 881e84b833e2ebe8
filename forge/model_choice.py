"""Completes the settings' models from a run's flags, the well-known providers and the makers' variables."""

import os

from common.text import one_line
from contracts.errors import BadInput
from contracts.run import RunFlags
from contracts.settings import Settings, with_origin
from contracts.settings.fields import plain_url
from contracts.settings.kinds import CHAT_SERVICES, MODEL_KINDS, PLATFORMS, maker_of
from contracts.settings.models import DEFAULT_KEY_VARIABLES, AgentSettings, ProviderSettings

_KINDS_WITH_AN_ADDRESS = [name for name, kind in MODEL_KINDS.items() if not kind.needs_base_url]
WELL_KNOWN_PROVIDERS = sorted([*_KINDS_WITH_AN_ADDRESS, *CHAT_SERVICES, *PLATFORMS])
OLLAMA_PORT = 11434


def with_models_chosen(settings: Settings, flags: RunFlags) -> Settings:
    named = {name: with_origin(provider, table=f"providers.{name}") for name, provider in settings.providers.items()}
    settings = settings.but(providers=named)
    for role in settings.agents.values():
        if role.fallback_model:
            settings = _with_provider_of(settings, role.fallback_model)
    if flags.model:
        settings = _with_only_model(settings, flags.model)
    if flags.max_cost_usd:
        settings = settings.but(limits=settings.limits.but(max_cost_usd=flags.max_cost_usd))
    default = settings.provider or provider_from_environment()
    return settings.but(
        provider=default and _with_makers_address(default),
        providers={name: _with_makers_address(provider) for name, provider in settings.providers.items()},
    )


def provider_from_environment() -> ProviderSettings | None:
    kinds = [kind for kind, variable in DEFAULT_KEY_VARIABLES.items() if os.environ.get(variable, "").strip()]
    return with_origin(ProviderSettings(kind=kinds[0]), is_written=False) if kinds else None


def _with_only_model(settings: Settings, reference: str) -> Settings:
    """Gives every role that model."""
    if settings.provider is None:
        reference = _with_provider_guessed(settings, reference)
    completed = _with_provider_of(settings, reference)
    provider_name, model = completed.split_model(reference, None)
    provider = completed.provider_named(provider_name) or provider_from_environment()
    if provider is None:
        known = ", ".join([*settings.providers, *WELL_KNOWN_PROVIDERS])
        raise BadInput(f"--model {one_line(reference)} names no provider. Write PROVIDER:MODEL, with one of: {known}.")

    def redirected(role: AgentSettings) -> AgentSettings:
        if settings.provider_named(role.provider) not in (provider, None):
            role = role.but(stronger_model=None, fallback_model=_fallback_elsewhere(settings, role))
        return role.but(provider=None, model=None)

    return settings.but(
        provider=provider.but(default_model=model),
        agents={name: redirected(role) for name, role in settings.agents.items()},
        projects={name: project.but(models={}) for name, project in settings.projects.items()},
    )


def _fallback_elsewhere(settings: Settings, role: AgentSettings) -> str | None:
    """A fallback that names no provider is a model of the role's own, which another provider may not have."""
    provider_name, _ = settings.split_model(role.fallback_model or "", None)
    return role.fallback_model if provider_name else None


def _with_provider_guessed(settings: Settings, reference: str) -> str:
    maker = maker_of(reference)
    if maker is None or reference.partition(":")[0] in settings.providers:
        return reference
    return f"{maker.provider}:{reference}"


def _with_provider_of(settings: Settings, reference: str) -> Settings:
    """Adds the well-known provider that PROVIDER:MODEL names, unless the settings have one of that name."""
    name, _, model = reference.partition(":")
    if name in settings.providers or name not in WELL_KNOWN_PROVIDERS:
        return settings
    own = settings.provider
    if own and name in (own.kind, own.platform):  # a company's gateway, region and headers must not be bypassed
        return settings.but(providers={**settings.providers, name: own})
    provider = with_origin(_well_known(name, model.strip()), table=f"providers.{name}", is_written=False)
    return settings.but(providers={**settings.providers, name: provider})


def _well_known(name: str, model: str) -> ProviderSettings:
    if name in MODEL_KINDS:
        return ProviderSettings(kind=name)
    if not model:
        raise BadInput(f"The provider '{name}' has no default model. Write {name}:MODEL.")
    if name in PLATFORMS:
        return ProviderSettings(kind="anthropic" if "claude" in model else "openai", platform=name, default_model=model)
    service = CHAT_SERVICES[name]
    variable = f"{name.upper()}_BASE_URL"
    address = _address_in(variable)
    if name == "ollama" and not address and (address := _ollama_host()):
        variable = "OLLAMA_HOST"
    provider = ProviderSettings(
        kind="openai-chat", base_url=address or service.url, api_key_env=service.key_variable, default_model=model
    )
    return with_origin(provider, address_variable=variable)


def _with_makers_address(provider: ProviderSettings) -> ProviderSettings:
    """The address becomes part of the settings, so that a run pins it and a resume cannot send the key elsewhere."""
    variable = provider.traits.url_variable
    if provider.base_url or provider.platform or variable is None:
        return provider
    address = _address_in(variable)
    return with_origin(provider.but(base_url=address), address_variable=variable) if address else provider


def _address_in(variable: str) -> str | None:
    address = os.environ.get(variable, "").strip()
    return _checked(address, variable) if address else None


def _ollama_host() -> str | None:
    """Ollama's own variable, in which the scheme and the port are optional."""
    host = os.environ.get("OLLAMA_HOST", "").strip().rstrip("/")
    if not host:
        return None
    if "://" not in host:
        has_port = ":" in host.rpartition("]")[2]
        host = f"http://{host}" if has_port else f"http://{host}:{OLLAMA_PORT}"
    return _checked(f"{host.removesuffix('/v1')}/v1", "OLLAMA_HOST")


def _checked(address: str, variable: str) -> str:
    try:
        if not address.isprintable():
            raise ValueError("write it on one line")
        return plain_url(address)
    except ValueError as error:
        raise BadInput(f"{variable} cannot be used: {error}.") from None
