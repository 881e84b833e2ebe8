"""Kind `openai-chat`: Chat Completions, as OpenAI and most other servers speak it."""

import json
from collections.abc import AsyncIterator, Mapping

from adapters.models.reader import Json, OpenAIDialect
from adapters.models.strict import strict
from adapters.models.transport import HostedModel, hosted_model
from contracts.conversation import ChatMessage, ModelRequest, Reply, Stop, ToolCall, ToolResult, Usage
from contracts.settings.models import ProviderSettings

_STOPS: dict[str, Stop] = {
    "stop": "complete",
    "tool_calls": "complete",
    "length": "truncated",
    "content_filter": "refused",
}


def connect(provider: ProviderSettings, environment: Mapping[str, str]) -> HostedModel:
    return hosted_model(ChatCompletions(), provider, environment)


class ChatCompletions(OpenAIDialect):
    path = "/chat/completions"

    def body(self, request: ModelRequest, provider: ProviderSettings) -> Json:
        tools = [
            {
                "type": "function",
                "function": tool.model_dump() | {"parameters": strict(tool.parameters), "strict": True},
            }
            for tool in request.tools
        ]
        schema = request.reply_schema and {"name": "reply", "strict": True, "schema": strict(request.reply_schema)}
        body = {
            "model": request.model,
            "messages": [_message(message) for message in request.messages],
            "tools": tools or None,
            "response_format": {"type": "json_schema", "json_schema": schema} if schema else None,
            "max_completion_tokens": provider.max_output_tokens,
            "reasoning_effort": provider.reasoning_effort,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        return {key: value for key, value in body.items() if value is not None}

    async def assemble(self, events: AsyncIterator[Json]) -> Json | None:
        reply: Json = {}
        texts: dict[str, list[str]] = {"content": [], "refusal": []}
        calls: list[Json] = []
        reason = None
        async for chunk in events:
            reply |= {key: chunk[key] for key in ("id", "usage") if chunk.get(key)}
            for choice in chunk.get("choices") or ():
                delta = choice.get("delta") or {}
                reason = choice.get("finish_reason") or reason
                for key, parts in texts.items():
                    parts.append(delta.get(key) or "")
                for piece in delta.get("tool_calls") or ():
                    _extend(calls, piece)
            if reason and chunk.get("usage") and not chunk.get("choices"):
                break
        message = {key: "".join(parts) for key, parts in texts.items()} | {"tool_calls": calls}
        return reply | {"choices": [{"message": message, "finish_reason": reason}]} if reason else None

    def parse(self, reply: Json) -> Reply:
        choice = reply["choices"][0]
        message = choice["message"]
        reason = choice["finish_reason"]
        stop = "refused" if message.get("refusal") else _STOPS.get(reason, "unknown")
        text = message.get("refusal") or message.get("content") or ""
        return Reply(
            text=f"[{reason}] {text}" if stop == "unknown" else text,
            calls=tuple(_call(index, call) for index, call in enumerate(message.get("tool_calls") or ())),
            stop=stop,
            response_id=reply.get("id"),
            usage=_usage(reply["usage"]) if reply.get("usage") else None,
        )


def _message(message: ChatMessage) -> Json:
    if isinstance(message, ToolResult):
        return {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
    if not (isinstance(message, Reply) and message.calls):
        return {"role": message.role, "content": message.text or "(nothing)"}
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        for call in message.calls
    ]
    return {"role": "assistant", "content": message.text or None, "tool_calls": calls}


def _extend(calls: list[Json], piece: Json) -> None:
    """A new id begins a new call, since some servers give every call the index 0."""
    same = [each for each in calls if each["index"] == piece.get("index") and piece.get("id") in (None, "", each["id"])]
    if not same:
        calls.append({"index": piece.get("index"), "id": piece.get("id"), "function": {}})
    call = (same or calls)[-1]
    function = call["function"]
    added = piece.get("function") or {}
    function["name"] = function.get("name") or added.get("name")
    function["arguments"] = function.get("arguments", "") + (added.get("arguments") or "")


def _call(index: int, call: Json) -> ToolCall:
    arguments = call["function"].get("arguments") or "{}"
    return ToolCall(
        id=call.get("id") or f"call_{index}",
        name=call["function"].get("name") or "",
        arguments=arguments if isinstance(arguments, str) else json.dumps(arguments),
    )


def _usage(usage: Json) -> Usage:
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
    return Usage(
        calls=1,
        input_tokens=max(0, (usage.get("prompt_tokens") or 0) - cached),
        output_tokens=usage.get("completion_tokens") or 0,
        cache_read_tokens=cached,
    )
