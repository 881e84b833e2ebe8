"""Calls a role's model, retries transient failures, falls back, and prices the reply. No other layer retries."""

from asyncio import sleep
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from agent import schema_replies
from agent.prices import priced
from common import telemetry
from contracts.conversation import CHARS_PER_TOKEN, ChatMessage, Model, ModelRequest, Reply, ToolSpec, Usage
from contracts.errors import NeedsPerson, TransientError
from contracts.ports.agent import Role
from contracts.settings import Settings, origin_of
from contracts.settings.models import ProviderSettings

BACKOFF_SECONDS = (1, 2, 5, 15, 30, 60)
LONGEST_WAIT_SECONDS = 600
# A role that has a fallback gives up on its own model sooner.
RETRIES_BEFORE_FALLBACK = 4
LONGEST_WAIT_BEFORE_FALLBACK_SECONDS = 60


@dataclass(frozen=True)
class Fallback:
    caller: "ModelCaller"
    record: Callable[[str], Awaitable[None]]  # writes to the journal that it was taken


@dataclass
class ModelCaller:
    model: Model
    name: str
    provider: ProviderSettings
    cache_key: str
    server_compaction_tokens: int | None = None
    fallback: Fallback | None = None
    is_fallback: bool = False
    _has_fallen_back: bool = field(default=False, init=False)

    async def ask(self, messages: Sequence[ChatMessage], tools: Sequence[ToolSpec] = ()) -> Reply:
        """Once it has fallen back it stays there, because each change of model loses the prompt cache."""
        if self.fallback and self._has_fallen_back:
            return await replace(self.fallback.caller, is_fallback=True).ask(messages, tools)
        try:
            return await self._with_retries(messages, tools)
        except TransientError as error:
            if self.fallback is None:
                address_setting = origin_of(self.provider).address_setting
                message = f"{error} Check the provider's status and {address_setting}, then resume."
                raise NeedsPerson("provider", message) from error
            await self.fallback.record(f"Fell back from {self.name} to {self.fallback.caller.name}. {error}")
        self._has_fallen_back = True
        return await self.ask(messages, tools)

    async def _with_retries(self, messages: Sequence[ChatMessage], tools: Sequence[ToolSpec]) -> Reply:
        backoffs = BACKOFF_SECONDS[:RETRIES_BEFORE_FALLBACK] if self.fallback else BACKOFF_SECONDS
        longest_wait = LONGEST_WAIT_BEFORE_FALLBACK_SECONDS if self.fallback else LONGEST_WAIT_SECONDS
        for backoff in backoffs:
            try:
                return await self.ask_once(messages, tools)
            except TransientError as error:
                seconds = backoff if error.retry_after_seconds is None else error.retry_after_seconds
                if seconds > longest_wait:
                    raise
                await sleep(seconds)
        return await self.ask_once(messages, tools)

    async def ask_once(self, messages: Sequence[ChatMessage], tools: Sequence[ToolSpec] = ()) -> Reply:
        request = ModelRequest.model_construct(  # validation would visit every message of the conversation again
            model=self.name,
            messages=tuple(messages),
            tools=tuple(tools),
            cache_key=self.cache_key,
            server_compaction_tokens=self.server_compaction_tokens,
            is_fallback=self.is_fallback,
        )
        attributes = {"gen_ai.operation.name": "chat", "gen_ai.provider.name": self.provider.traits.vendor}
        with telemetry.span(
            f"chat {self.name}", attributes | {"gen_ai.request.model": self.name}, client=True
        ) as add_attributes:
            if tools and self.provider.reply_mode == "schema":
                reply = schema_replies.read_call(await self.model.reply(schema_replies.as_schema_request(request)))
            else:
                reply = await self.model.reply(request)
            add_attributes(_attributes(reply))
        usage = reply.usage or _estimate(request, reply)
        if reply.stop != "complete":
            # The calls of an incomplete reply may be cut short, so they are neither run nor sent back.
            reply = reply.but(calls=(), native={})
        return reply.but(model=self.name, usage=priced(usage, self.provider, self.name))


def caller_for(
    role: Role,
    settings: Settings,
    models: Callable[[ProviderSettings], Model],
    cache_key: str,
    record_fallback: Callable[[str], Awaitable[None]],
) -> ModelCaller:
    threshold = settings.compaction.server_threshold_tokens

    def caller(provider_name: str | None, model: str | None, fallback: Fallback | None = None) -> ModelCaller:
        provider = settings.provider_named(provider_name)
        if provider is None:
            raise NeedsPerson("provider", f"The role '{role.name}' has no provider. Set [provider], then resume.")
        return ModelCaller(models(provider), model or provider.model, provider, cache_key, threshold, fallback)

    fallback = None
    if role.fallback_model:
        fallback = Fallback(caller(*settings.split_model(role.fallback_model, role.provider)), record_fallback)
    return caller(role.provider, role.model, fallback)


def _attributes(reply: Reply) -> dict[str, Any]:
    usage = reply.usage or Usage()
    return {
        "gen_ai.response.id": reply.response_id or "",
        "gen_ai.response.finish_reasons": [reply.stop or "unknown"],
        "gen_ai.usage.input_tokens": usage.input_tokens + usage.cache_read_tokens + usage.cache_write_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cache_read_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
    }


def _estimate(request: ModelRequest, reply: Reply) -> Usage:
    """For a server that reports no usage, which would otherwise escape every budget."""
    sent = sum(message.chars for message in request.messages)
    sent += sum(len(tool.canonical()) for tool in request.tools)
    sent += sum(message.reasoning_chars for message in request.messages if isinstance(message, Reply))
    written = reply.chars + reply.reasoning_chars
    return Usage(
        calls=1, estimated_calls=1, input_tokens=sent // CHARS_PER_TOKEN, output_tokens=written // CHARS_PER_TOKEN
    )
