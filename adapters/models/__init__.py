"""Model providers. Each dialect turns a request into a body and a stream into a message; `transport` sends."""

from collections.abc import Mapping

from adapters.models.anthropic import Messages
from adapters.models.chat import ChatCompletions
from adapters.models.local import LocalModel
from adapters.models.responses import Responses
from adapters.models.transport import Dialect, HostedModel
from contracts.errors import NeedsPerson
from contracts.settings.models import ProviderSettings

_DIALECTS: Mapping[str, Dialect] = {"openai": Responses(), "openai-chat": ChatCompletions(), "anthropic": Messages()}


class Models:
    """A worker's models, each made when it is first asked for."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment
        self._made: dict[str, HostedModel | LocalModel] = {}

    def __call__(self, provider: ProviderSettings) -> HostedModel | LocalModel:
        key = provider.canonical()
        if key not in self._made:
            if provider.kind == "local":
                self._made[key] = LocalModel(provider)
            else:
                self._made[key] = HostedModel(_DIALECTS[provider.kind], provider, api_key(provider, self._environment))
        return self._made[key]

    async def close(self) -> None:
        for model in self._made.values():
            await model.close()


def api_key(provider: ProviderSettings, environment: Mapping[str, str]) -> str | None:
    variable = provider.key_variable
    if variable is None:
        return None
    key = environment.get(variable, "").strip()
    if not key:
        # A key written where its variable's name belongs must not be repeated.
        name = variable if variable.isupper() else "that provider.api_key_env names"
        raise NeedsPerson("provider", f"The environment variable {name} is not set. Export the model's key in it.")
    if not (key.isascii() and key.isprintable()):
        raise NeedsPerson("provider", f"{variable} holds characters that no key has. Export the key again.")
    return key
