"""Kind `openai`: the Responses API. Every request carries the whole conversation; nothing relies on `store`."""

from collections.abc import AsyncIterator, Mapping
from functools import partial

from adapters.models.fields import openai_usage, stop_of, tool_calls
from adapters.models.history import sendable, valid_arguments, valid_name
from adapters.models.reader import ErrorEvent, Json, OpenAIDialect
from adapters.models.strict import strict
from adapters.models.transport import hosted_model
from adapters.models.workarounds import AdaptingModel, Workaround, apply_workarounds, leave_out, optional_fields
from contracts.conversation import (
    ChatMessage,
    ModelRequest,
    Reply,
    ToolCall,
    ToolResult,
    calls_of,
    images_of,
)
from contracts.settings.models import ProviderSettings

_ENDINGS = {f"response.{status}": status for status in ("completed", "incomplete", "failed")}
WORKAROUNDS = {
    "no reasoning to return": Workaround(("encrypted.content is not supported",), partial(leave_out, "include")),
    **optional_fields("include", "context_management", "prompt_cache_key", "strict"),
}


def connect(provider: ProviderSettings, environment: Mapping[str, str]) -> AdaptingModel:
    return AdaptingModel(hosted_model(Responses(), provider, environment), WORKAROUNDS)


class Responses(OpenAIDialect):
    path = "/responses"

    def body(self, request: ModelRequest, provider: ProviderSettings) -> Json:
        system, *rest = sendable(request, provider)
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
        body = {key: value for key, value in body.items() if value is not None}
        return apply_workarounds(WORKAROUNDS, request.workarounds, body)

    async def assemble(self, events: AsyncIterator[Json]) -> Json | None:
        items = []  # some servers leave them out of the last event
        async for event in events:
            if event.get("type") == "response.output_item.done":
                items.append(event["item"])
            elif event.get("type") in _ENDINGS:
                response: Json = {"status": _ENDINGS[event["type"]], **event["response"]}
                return response | {"output": response.get("output") or items}
        return None

    def parse(self, reply: Json) -> Reply:
        if reply.get("status") == "failed":
            raise ErrorEvent(reply.get("error"))
        output = reply["output"] or []
        parts = [part for item in output if item["type"] == "message" for part in _parts_of(item)]
        reason = (reply.get("incomplete_details") or {}).get("reason") or reply.get("status")
        stop = "refused" if any(part.get("type") == "refusal" for part in parts) else stop_of(reason)
        calls = [item for item in output if item["type"] == "function_call"]
        return Reply(
            text="".join(part.get("text") or part.get("refusal") or "" for part in parts),
            calls=tool_calls((each.get("call_id"), each.get("name"), each.get("arguments")) for each in calls),
            stop=stop,
            stop_detail=None if stop == "complete" or reason == "completed" else reason,
            response_id=reply.get("id"),
            usage=openai_usage(reply.get("usage")),
            native={"openai": output},
        )


def _parts_of(item: Json) -> list[Json]:
    content = item.get("content") or []
    return [{"type": "output_text", "text": content, "annotations": []}] if isinstance(content, str) else content


def _items(message: ChatMessage, model: str) -> list[Json]:
    if isinstance(message, ToolResult):
        return [{"type": "function_call_output", "call_id": message.call_id, "output": _content(message)}]
    calls = list(map(_call, calls_of(message)))
    native = message.native_items("openai", model) if isinstance(message, Reply) else []
    # The API refuses reasoning that nothing follows. The calls differ if `replies` has changed since.
    if native and native[-1]["type"] != "reasoning" and sum(map(_is_call, native)) == len(calls):
        valid_calls = iter(calls)
        return [_as_input(item | next(valid_calls) if _is_call(item) else item) for item in native]
    return [{"role": message.role, "content": _content(message)}, *calls] if message.text else calls


def _is_call(item: Json) -> bool:
    return bool(item["type"] == "function_call")


def _call(call: ToolCall) -> Json:
    function = {"name": valid_name(call.name), "arguments": valid_arguments(call.arguments)}
    return {"type": "function_call", "call_id": call.id, **function}


def _content(message: ChatMessage) -> str | list[Json]:
    images = [{"type": "input_image", "image_url": image.data_url, "detail": "auto"} for image in images_of(message)]
    return [{"type": "input_text", "text": message.text}, *images] if images else message.text


def _as_input(item: Json) -> Json:
    """Converts an output item to an input item, which may hold no nulls and must have `logprobs`."""
    if item["type"] == "message":
        parts = [{"logprobs": [], **part} if part.get("type") == "output_text" else part for part in _parts_of(item)]
        item = item | {"content": parts}
    return {key: value for key, value in item.items() if value is not None}
