"""Kind `anthropic`: the Messages API, with thinking sent back unchanged and the conversation cached."""

import json
from collections.abc import AsyncIterator, Iterable, Mapping
from itertools import groupby
from typing import Any

from adapters.models.reader import Json
from adapters.models.transport import HostedModel, hosted_model
from common.text import storable_json
from contracts.conversation import (
    ChatMessage,
    ModelRequest,
    Reply,
    Schema,
    Stop,
    ToolCall,
    ToolResult,
    Usage,
    calls_of,
)
from contracts.settings.models import ProviderSettings

API_VERSION = "2026-10-21"
DEFAULT_MAX_TOKENS = 32_000
MAX_OPTIONAL_PARAMETERS = 24  # over all strict tools of a request
MAX_STRICT_TOOLS = 20

_CACHE = {"type": "ephemeral"}
_STOPS: dict[str, Stop] = {
    "end_turn": "complete",
    "tool_use": "complete",
    "stop_sequence": "complete",
    "pause_turn": "complete",
    "max_tokens": "truncated",
    "model_context_window_exceeded": "truncated",
    "schema_enforcement_failed": "malformed",
    "refusal": "refused",
}
_DELTAS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}


def connect(provider: ProviderSettings, environment: Mapping[str, str]) -> HostedModel:
    return hosted_model(Messages(), provider, environment)


class Messages:
    headers = (("anthropic-version", API_VERSION),)

    def address(self, base_url: str | None) -> str:
        return (base_url or "https://api.anthropic.com").rstrip("/").removesuffix("/v1") + "/v1/messages"

    def body(self, request: ModelRequest, provider: ProviderSettings) -> Json:
        system, *rest = request.messages
        optional = sum(_count_optional(tool.parameters) for tool in request.tools)
        strict = optional <= MAX_OPTIONAL_PARAMETERS and len(request.tools) <= MAX_STRICT_TOOLS
        thinks = provider.reasoning_effort != "none"
        output: Json = {"effort": provider.reasoning_effort} if thinks and provider.reasoning_effort else {}
        if request.reply_schema:
            output["format"] = {"type": "json_schema", "schema": request.reply_schema}
        body = {
            "model": request.model,
            "max_tokens": provider.max_output_tokens or DEFAULT_MAX_TOKENS,
            # This mark caches what a role's conversations share; the top-level one moves with each turn.
            "system": [{"type": "text", "text": system.text, "cache_control": _CACHE}] if system.text else None,
            "cache_control": _CACHE,
            "messages": _turns(rest, request.model),
            "tools": [
                {"name": tool.name, "description": tool.description, "input_schema": tool.parameters, "strict": strict}
                for tool in request.tools
            ],
            "thinking": {"type": "adaptive"} if thinks else None,
            "output_config": output,
            "stream": True,
        }
        return {key: value for key, value in body.items() if value}

    async def assemble(self, events: AsyncIterator[Json]) -> Json | None:
        message: Json = {}
        blocks: dict[int, Json] = {}
        async for event in events:
            match event["type"]:
                case "message_start":
                    message = event["message"]
                case "content_block_start":
                    blocks[event["index"]] = event["content_block"]
                case "content_block_delta" if key := _DELTAS.get(event["delta"]["type"]):
                    block = blocks[event["index"]]
                    block[key] = (block.get(key) or "") + event["delta"][key]
                case "message_delta":
                    message |= event["delta"]
                    message["usage"] |= {key: count for key, count in event["usage"].items() if count is not None}
                case "message_stop":
                    return _with_inputs(message, list(blocks.values()))
        return None

    def parse(self, reply: Json) -> Reply:
        blocks = reply["content"]
        usage = reply["usage"]
        reason = reply["stop_reason"]
        text = "".join(block["text"] for block in blocks if block["type"] == "text")
        calls = [block for block in blocks if block["type"] == "tool_use"]
        return Reply(
            text=text if reason in _STOPS else f"[{reason}] {text}",
            calls=tuple(
                ToolCall(id=each["id"], name=each["name"], arguments=json.dumps(each["input"])) for each in calls
            ),
            stop=_STOPS.get(reason, "unknown"),
            response_id=reply.get("id"),
            usage=Usage(
                calls=1,
                input_tokens=usage["input_tokens"],
                output_tokens=usage["output_tokens"],
                cache_read_tokens=usage.get("cache_read_input_tokens") or 0,
                cache_write_tokens=usage.get("cache_creation_input_tokens") or 0,
            ),
            native={"anthropic": blocks},
        )


def _with_inputs(message: Json, blocks: list[Json]) -> Json:
    for block in blocks:
        if written := block.pop("partial_json", None):
            block["input"] = _object_in(written)
            if block["input"] is None and message["stop_reason"] == "tool_use":
                message["stop_reason"] = "schema_enforcement_failed"
    return message | {"content": blocks}


def _turns(messages: Iterable[ChatMessage], model: str) -> list[Json]:
    """All the results of one reply's calls go back in a single user turn."""
    return [
        {"role": role, "content": [block for message in turn for block in _blocks(message, model)]}
        for role, turn in groupby(messages, lambda message: "assistant" if message.role == "assistant" else "user")
    ]


def _blocks(message: ChatMessage, model: str) -> list[Json]:
    if isinstance(message, ToolResult):
        result = {"tool_use_id": message.call_id, "content": message.text, "is_error": message.is_error}
        return [{"type": "tool_result", **result}]
    native = message.native_items("anthropic", model) if isinstance(message, Reply) else []
    if blocks := [block for block in native if block["type"] != "text" or block["text"].strip()]:
        return blocks
    calls = [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": _object_in(call.arguments) or {}}
        for call in calls_of(message)
    ]
    if message.text.strip():
        return [{"type": "text", "text": message.text}, *calls]
    return calls or [{"type": "text", "text": "(nothing)"}]  # the API refuses an empty block


def _object_in(text: str) -> Any:
    try:
        value = storable_json(json.loads(text))  # an escape may stand for half a character
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def _count_optional(schema: Schema) -> int:
    properties = schema.get("items", schema).get("properties", {})
    own = len(properties) - len(schema.get("items", schema).get("required", ()))
    return own + sum(map(_count_optional, properties.values()))
