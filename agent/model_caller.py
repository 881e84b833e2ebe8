"""Calls a role's model, retries transient failures, and prices the reply. No other layer retries a model call."""

from asyncio import sleep
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from agent import schema_replies
from agent.budget import priced
from common import telemetry
from contracts.conversation import ChatMessage, Model, ModelRequest, Reply, ToolSpec, Usage
from contracts.errors import NeedsPerson, TransientError
from contracts.settings.models import ProviderSettings

BACKOFF_SECONDS = (1, 2, 5, 15, 30, 60)
LONGEST_WAIT_SECONDS = 600


@dataclass(frozen=True)
class ModelCaller:
    model: Model
    name: str
    provider: ProviderSettings
    cache_key: str
    server_compaction_tokens: int | None = None

    async def ask(self, messages: Sequence[ChatMessage], tools: Sequence[ToolSpec] = ()) -> Reply:
        request = ModelRequest(
            model=self.name,
            messages=tuple(messages),
            tools=tuple(tools),
            cache_key=self.cache_key,
            server_compaction_tokens=self.server_compaction_tokens,
        )
        attributes = {"gen_ai.operation.name": "chat", "gen_ai.provider.name": self.provider.traits.vendor}
        with telemetry.span(
            f"chat {self.name}", attributes | {"gen_ai.request.model": self.name}, client=True
        ) as add_attributes:
            if tools and self.provider.reply_mode == "schema":
                reply = schema_replies.read_call(await self._send(schema_replies.as_schema_request(request)))
            else:
                reply = await self._send(request)
            add_attributes(_attributes(reply))
        if reply.stop != "complete":
            # The calls of an incomplete reply may be cut short, so they are neither run nor sent back.
            reply = reply.but(calls=(), native={})
        usage = reply.usage or _estimate(request, reply)
        return reply.but(model=self.name, usage=priced(usage, self.provider.prices.get(self.name)))

    async def _send(self, request: ModelRequest) -> Reply:
        waits = iter(BACKOFF_SECONDS)
        while True:
            try:
                return await self.model.reply(request)
            except TransientError as error:
                backoff = next(waits, None)
                seconds = backoff if error.retry_after_seconds is None else error.retry_after_seconds
                if backoff is None or seconds is None or seconds > LONGEST_WAIT_SECONDS:
                    message = f"{error} Check the provider's status and base_url, then resume."
                    raise NeedsPerson("provider", message) from error
                await sleep(seconds)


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
    return Usage(calls=1, estimated_calls=1, input_tokens=sent // 4, output_tokens=reply.chars // 4)
