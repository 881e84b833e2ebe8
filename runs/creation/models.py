"""Lists the models that a run's roles may call."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple

from catalog.roles import resolve_roles
from contracts.errors import BadInput
from contracts.settings import Settings
from contracts.settings.models import DEFAULT_KEY_VARIABLES, ProviderSettings


class ProvidedModel(NamedTuple):
    provider: ProviderSettings
    name: str


@dataclass(frozen=True)
class RoleModels:
    settings: Settings
    open_provider: Callable[[ProviderSettings], object]  # raises NeedsPerson if the provider's key is missing

    def require(self, roles: Collection[str], project: str | None = None) -> list[ProvidedModel]:
        """Refuses if one of the roles has no provider, or its provider has no key."""
        known = resolve_roles(self.settings.for_project(project))
        names = sorted(roles)
        if known["compactor"].provider or known["compactor"].model:
            names.append("compactor")
        found = {}
        for role in (known[name] for name in names if name in known):
            provider = self.settings.provider_named(role.provider)
            if provider is None:
                keys = " or ".join(DEFAULT_KEY_VARIABLES.values())
                raise BadInput(f"No model is set. Export {keys}, or run `forge init` and fill in [provider].")
            self.open_provider(provider)
            for model in filter(None, (role.model or provider.model, role.stronger_model)):
                found[provider.canonical(), model] = ProvidedModel(provider, model)
        return list(found.values())
