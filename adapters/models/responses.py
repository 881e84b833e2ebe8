"""Kind `openai`: the Responses API. Every request carries the whole conversation; nothing relies on `store`."""

from collections.abc import AsyncIterator, Mapping

from adapters.models.errors import translate_error
from adapters.models.reader import Json, OpenAIDialect
from adapters.models.strict import strict
from adapters.models.transport import HostedModel, hosted_model
from contracts.conversation import (
    ChatMessage,
    ModelRequest,
    Reply,
    Stop,
    ToolCall,
    ToolResult,
    Usage,
    calls_of,
)
from contracts.settings.models import ProviderSettings

_INCOMPLETE: dict[str, Stop] = {
    "max_output_tokens": "truncated",
    "reasoning_deadline_exceeded": "truncated",
    "content_filter": "refused",
}


def connect(provider: ProviderSettings, environment: Mapping[str, str]) -> HostedModel:
    return hosted_model(Responses(), provider, environment)


class Responses(OpenAIDialect):
    path = "/responses"

    def body(self, request: ModelRequest, provider: ProviderSettings) -> Json:
        system, *rest = request.messages
        tools = [
            tool.model_dump() | {"type": "function", "parameters": strict(tool.parameters), "strict": True}
            for tool in request.tools
        ]
        schema = request.reply_schema and {"name": "reply", "strict": True, "schema": strict(request.reply_schema)}
        threshold = request.server_compaction_tokens
        body = {
            "model": request.model,
            "instructions": system.text,
            "input": [item for message in rest for item in _items(message, request.model)],
            "tools": tools or None,
            "text": {"format": {"type": "json_schema", **schema}} if schema else None,
            "reasoning": {"effort": provider.reasoning_effort} if provider.reasoning_effort else None,
            "include": ["reasoning.encrypted_content"],
            "max_output_tokens": provider.max_output_tokens,
            "context_management": [{"type": "compaction", "compact_threshold": threshold}] if threshold else None,
            "prompt_cache_key": request.cache_key,
            "store": provider.store,
            "stream": True,
        }
        return {key: value for key, value in body.items() if value is not None}

    async def assemble(self, events: AsyncIterator[Json]) -> Json | None:
        async for event in events:
            if event["type"] in ("response.completed", "response.incomplete", "response.failed"):
                return dict(event["response"])
        return None

    def parse(self, reply: Json) -> Reply:
        if reply["status"] == "failed":
            raise translate_error(200, reply.get("error"), {})
        output = reply["output"]
        parts = [part for item in output if item["type"] == "message" for part in item["content"]]
        text = "".join(part.get("text") or part.get("refusal") or "" for part in parts)
        reason = (reply.get("incomplete_details") or {}).get("reason") or reply["status"]
        stop: Stop = "complete" if reply["status"] == "completed" else _INCOMPLETE.get(reason, "unknown")
        calls = [item for item in output if item["type"] == "function_call"]
        return Reply(
            text=f"[{reason}] {text}" if stop == "unknown" else text,
            calls=tuple(ToolCall(id=each["call_id"], name=each["name"], arguments=each["arguments"]) for each in calls),
            stop="refused" if any(part["type"] == "refusal" for part in parts) else stop,
            response_id=reply.get("id"),
            usage=_usage(reply["usage"]) if reply.get("usage") else None,
            native={"openai": output},
        )


def _items(message: ChatMessage, model: str) -> list[Json]:
    if isinstance(message, ToolResult):
        return [{"type": "function_call_output", "call_id": message.call_id, "output": message.text}]
    if isinstance(message, Reply) and (native := message.native_items("openai", model)):
        return [_as_input(item) for item in native]
    calls = [
        {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}
        for call in calls_of(message)
    ]
    return [{"role": message.role, "content": message.text}, *calls] if message.text else calls


def _as_input(item: Json) -> Json:
    """Converts an output item to an input item, which may hold no nulls and must have `logprobs`."""
    if item["type"] == "message":
        parts = [{"logprobs": [], **part} if part["type"] == "output_text" else part for part in item["content"]]
        item = item | {"content": parts}
    return {key: value for key, value in item.items() if value is not None}


def _usage(usage: Json) -> Usage:
    details = usage.get("input_tokens_details") or {}
    read = details.get("cached_tokens") or 0
    written = details.get("cache_write_tokens") or 0
    return Usage(
        calls=1,
        input_tokens=max(0, usage["input_tokens"] - read - written),
        output_tokens=usage["output_tokens"],
        cache_read_tokens=read,
        cache_write_tokens=written,
    )
