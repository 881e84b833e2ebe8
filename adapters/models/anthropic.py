"""Kind `anthropic`: the Messages API, with thinking sent back unchanged and the conversation cached."""

from collections.abc import AsyncIterator, Iterable, Mapping
from functools import partial
from itertools import groupby

from adapters.models.fields import count, stop_of, tool_calls
from adapters.models.history import arguments_object, sendable, valid_name
from adapters.models.reader import Json
from adapters.models.transport import hosted_model
from adapters.models.workarounds import (
    UNSUPPORTED,
    AdaptingModel,
    Workaround,
    apply_workarounds,
    leave_out,
    optional_fields,
)
from contracts.conversation import (
    ChatMessage,
    ModelRequest,
    Reply,
    Schema,
    ToolCall,
    ToolResult,
    Usage,
    calls_of,
    images_of,
)
from contracts.settings.models import ProviderSettings

API_VERSION = "2026-10-21"
DEFAULT_MAX_TOKENS = 32_000
MAX_OPTIONAL_PARAMETERS = 24  # over all strict tools of a request
MAX_STRICT_TOOLS = 20

_CACHE = {"type": "ephemeral"}
_DELTAS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}


def connect(provider: ProviderSettings, environment: Mapping[str, str]) -> AdaptingModel:
    return AdaptingModel(hosted_model(Messages(), provider, environment), WORKAROUNDS)


class Messages:
    headers = (("anthropic-version", API_VERSION),)

    def address(self, base_url: str | None) -> str:
        return (base_url or "https://api.anthropic.com").rstrip("/").removesuffix("/v1") + "/v1/messages"

    def body(self, request: ModelRequest, provider: ProviderSettings) -> Json:
        system, *rest = sendable(request, provider)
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
        body = {key: value for key, value in body.items() if value}
        return apply_workarounds(WORKAROUNDS, request.workarounds, body)

    async def assemble(self, events: AsyncIterator[Json]) -> Json | None:
        message: Json = {}
        usage: Json = {}
        blocks: dict[int, Json] = {}
        has_ended = False
        async for event in events:
            match event.get("type"):
                case "message_start":
                    message = event["message"]
                    usage = message.get("usage") or {}
                case "content_block_start":
                    blocks[event["index"]] = event["content_block"]
                case "content_block_delta" if key := _DELTAS.get(event["delta"]["type"]):
                    block = blocks[event["index"]]
                    block[key] = (block.get(key) or "") + (event["delta"].get(key) or "")
                case "message_delta":
                    message |= event.get("delta") or {}
                    usage |= {key: number for key, number in (event.get("usage") or {}).items() if number}
                case "message_stop":
                    has_ended = True
                    break
        is_whole = has_ended or message.get("stop_reason")  # some gateways leave out `message_stop`
        if not is_whole:
            return None
        return _with_inputs(message | {"usage": usage}, list(blocks.values()))

    def parse(self, reply: Json) -> Reply:
        content = reply["content"] or []
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        stop = stop_of(reply.get("stop_reason"))
        calls = filter(_is_call, blocks)
        return Reply(
            text="".join(block.get("text") or "" for block in blocks if block["type"] == "text"),
            calls=tool_calls((each.get("id"), each.get("name"), each.get("input")) for each in calls),
            stop=stop,
            stop_detail=None if stop == "complete" else _stop_detail(reply),
            response_id=reply.get("id"),
            usage=_usage(reply.get("usage")),
            native={"anthropic": blocks},
        )


def _stop_detail(reply: Json) -> str:
    details = reply.get("stop_details") or {}
    said = [reply["stop_reason"], details.get("category"), details.get("explanation")]
    return ": ".join(str(each) for each in said if each)


def _usage(usage: Json | None) -> Usage | None:
    """None if the server counted nothing."""
    counted = Usage(
        calls=1,
        input_tokens=count(usage, "input_tokens"),
        output_tokens=count(usage, "output_tokens"),
        cache_read_tokens=count(usage, "cache_read_input_tokens"),
        cache_write_tokens=count(usage, "cache_creation_input_tokens"),
    )
    return counted if counted.input_tokens or counted.cache_read_tokens or counted.cache_write_tokens else None


def _with_inputs(message: Json, blocks: list[Json]) -> Json:
    for block in blocks:
        if written := block.pop("partial_json", None):
            block["input"] = arguments_object(written)
            if block["input"] is None and stop_of(message.get("stop_reason")) == "complete":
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
        content = _content(message) if message.images else message.text
        return [
            {"type": "tool_result", "tool_use_id": message.call_id, "content": content, "is_error": message.is_error}
        ]
    calls = list(map(_call, calls_of(message)))
    native = message.native_items("anthropic", model) if isinstance(message, Reply) else []
    blocks = [block for block in native if block["type"] != "text" or (block.get("text") or "").strip()]
    if blocks and sum(map(_is_call, blocks)) == len(calls):  # they differ if `replies` has changed since
        valid_calls = iter(calls)
        return [block | next(valid_calls) if _is_call(block) else block for block in blocks]
    return [*_content(message), *calls] or [{"type": "text", "text": "(nothing)"}]


def _is_call(block: Json) -> bool:
    return bool(block["type"] == "tool_use")


def _call(call: ToolCall) -> Json:
    arguments = arguments_object(call.arguments) or {}
    return {"type": "tool_use", "id": call.id, "name": valid_name(call.name), "input": arguments}


def _content(message: ChatMessage) -> list[Json]:
    """The API refuses an empty block of text."""
    blocks: list[Json] = [{"type": "text", "text": message.text}] if message.text.strip() else []
    for image in images_of(message):
        source = {"type": "base64", "media_type": image.media_type, "data": image.base64}
        blocks.append({"type": "image", "source": source})
    return blocks


def _count_optional(schema: Schema) -> int:
    properties = schema.get("items", schema).get("properties", {})
    own = len(properties) - len(schema.get("items", schema).get("required", ()))
    return own + sum(map(_count_optional, properties.values()))


def _mark_last_block(body: Json) -> None:
    """Does by hand what the top-level `cache_control` asks for. The last block is never the model's own."""
    body["messages"][-1]["content"][-1]["cache_control"] = body.pop("cache_control")


WORKAROUNDS = {
    "no thinking": Workaround(("adaptive", f"{UNSUPPORTED}|does not match"), partial(leave_out, "thinking")),
    "mark the last block": Workaround(("cache_control", UNSUPPORTED), _mark_last_block),
    "no grammar": Workaround(("too complex|grammar is too large",), partial(leave_out, "strict")),
    **optional_fields("strict"),
}
