"""What settings must agree with beyond their own schema: each other, the roles and the discovered plugins."""

from collections.abc import Iterator, Mapping

from contracts.agent import Role
from contracts.documents import Problem
from contracts.settings import Settings
from contracts.text import suggest
from contracts.tools import FINISH, Plugin


def find_conflicts(settings: Settings, roles: Mapping[str, Role], plugins: Mapping[str, Plugin]) -> Iterator[Problem]:
    for name, given in settings.agents.items():
        for tool in given.tools or ():
            if tool not in plugins and tool != FINISH:
                yield Problem(("agents", name, "tools"), f"no tool is called '{tool}'; {suggest(tool, plugins)}")
        if given.provider and given.provider not in settings.providers:
            yield Problem(("agents", name, "provider"), f"there is no [providers.{given.provider}]; add it")
    for name, plugin in plugins.items():
        for variable in sorted(settings.secret_variables() & set(plugin.manifest.environment)):
            problem = f"the plugin '{name}' asks for {variable}, one of Forge's own secrets; give it another variable"
            yield Problem(("tools", "plugins_path"), problem)
    if settings.limits.max_cost_usd is not None:
        yield from _unpriced(settings, roles)


def unusable_grants(settings: Settings, plugins: Mapping[str, Plugin]) -> Iterator[str]:
    for name, given in settings.agents.items():
        for plugin in filter(None, map(plugins.get, given.tools or ())):
            for capability in sorted(set(plugin.manifest.capabilities) - set(settings.capabilities)):
                tool = plugin.manifest.name
                yield f"The role '{name}' cannot use {tool} until `capabilities` includes '{capability}'."


def _unpriced(settings: Settings, roles: Mapping[str, Role]) -> Iterator[Problem]:
    """A cost budget that could not count some model would be no budget."""
    for role in roles.values():
        provider = settings.provider_named(role.provider)
        if provider is None or provider.kind == "local":
            continue
        table = f"providers.{role.provider}" if role.provider else "provider"
        for model in filter(None, (role.model or provider.model, role.stronger_model)):
            if model not in provider.prices:
                remedy = f'add prices."{model}" = {{ input = ..., output = ... }} under [{table}]'
                yield Problem(("limits", "max_cost_usd"), f"'{model}' has no price; {remedy}")
