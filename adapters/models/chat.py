"""Kind `openai-chat`: Chat Completions, as OpenAI and most other servers speak it."""

import re
from collections.abc import AsyncIterator, Iterable, Mapping
from typing import Any

from adapters.models import ModelClient
from adapters.models.compatible import ollama, stream
from adapters.models.compatible.workarounds import WORKAROUNDS, fill_reasoning_content
from adapters.models.fields import openai_usage, stop_of, tool_calls
from adapters.models.history import sendable, valid_arguments, valid_name
from adapters.models.reader import ErrorEvent, Json, OpenAIDialect
from adapters.models.strict import strict
from adapters.models.transport import hosted_model
from adapters.models.workarounds import AdaptingModel, apply_workarounds
from contracts.conversation import PORTABLE, ChatMessage, Image, ModelRequest, Reply, ToolCall, ToolResult, images_of
from contracts.settings.models import ProviderSettings

KIND = "openai-chat"

# What servers add to a reply, and to each of its calls, for the next request to return.
_RETURNED = ("reasoning_content", "reasoning", "reasoning_details", "extra_content", "thought_signature")
_OPENAI_MODEL = re.compile(r"gpt-\d|o\d")  # these refuse `max_tokens`, which is all that Ollama reads
_CLAUDE_BY_GATEWAY = re.compile(r"~?anthropic/")  # as OpenRouter names it; it is cached only on request


def connect(provider: ProviderSettings, environment: Mapping[str, str]) -> "ChatModel":
    return ChatModel(hosted_model(ChatCompletions(), provider, environment))


class ChatModel(AdaptingModel):
    def __init__(self, server: ModelClient) -> None:
        super().__init__(server, WORKAROUNDS)

    async def reply(self, request: ModelRequest) -> Reply:
        reply = await super().reply(request)
        return await ollama.checked(request, reply, super().reply) if ollama.KIND in reply.native else reply


class ChatCompletions(OpenAIDialect):
    path = "/chat/completions"

    def body(self, request: ModelRequest, provider: ProviderSettings) -> Json:
        tools = [
            {
                "type": "function",
                "function": {**vars(tool), "parameters": strict(tool.parameters), "strict": True},
            }
            for tool in request.tools
        ]
        schema = request.reply_schema and {"name": "reply", "strict": True, "schema": strict(request.reply_schema)}
        output_limit = "max_completion_tokens" if _OPENAI_MODEL.match(request.model) else "max_tokens"
        messages = _messages(sendable(request, provider), request.model)
        fields = {
            "model": request.model,
            "messages": messages,
            "tools": tools or None,
            "response_format": {"type": "json_schema", "json_schema": schema} if schema else None,
            output_limit: provider.max_output_tokens,
            "reasoning_effort": provider.reasoning_effort,
            "cache_control": {"type": "ephemeral"} if _CLAUDE_BY_GATEWAY.match(request.model) else None,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        body = {key: value for key, value in fields.items() if value is not None}
        if any("reasoning_content" in message for message in messages):
            fill_reasoning_content(body)
        return apply_workarounds(WORKAROUNDS, request.workarounds, body)

    async def assemble(self, events: AsyncIterator[Json]) -> Json | None:
        return await stream.assemble(events)

    def parse(self, reply: Json) -> Reply:
        choice = reply["choices"][0]
        if choice.get("error"):
            raise ErrorEvent(choice)
        message = choice["message"] or {}
        reason = choice.get("finish_reason")
        stop = "refused" if message.get("refusal") else stop_of(reason)
        calls = stream.calls_in(message)
        native = _native(message, calls)
        if reply.get("system_fingerprint") == ollama.FINGERPRINT:
            native[ollama.KIND] = []
        return Reply(
            text=message.get("refusal") or _text_of(message.get("content")),
            calls=tool_calls(
                (call.get("id"), call["function"].get("name"), call["function"].get("arguments")) for call in calls
            ),
            stop=stop,
            stop_detail=str(reason) if stop != "complete" and reason else None,
            response_id=str(reply.get("id") or "") or None,
            usage=openai_usage(stream.usage_in(reply)),
            native=native,
        )


def _text_of(content: Any) -> str:
    if isinstance(content, list):
        return "".join(map(_text_of, content))
    if isinstance(content, dict):
        return _text_of(content.get("text")) if content.get("type", "text") in ("text", "output_text") else ""
    return "" if content is None else str(content)


def _native(message: Json, calls: list[Json]) -> Json:
    """The fields to return with the reply, followed by those to return with each call."""
    fields = _returned(message)
    content = message.get("content")
    if isinstance(content, list) and any(isinstance(part, dict) and "thinking" in part for part in content):
        fields["content"] = content
    items = [fields, *map(_returned, calls)]
    if not any(items):
        return {}
    formats = [str(detail.get("format")) for detail in fields.get("reasoning_details", ())]
    is_bound = any(name.startswith("anthropic") for name in formats)
    return {KIND if is_bound else PORTABLE: items}


def _returned(holder: Json) -> Json:
    return {key: holder[key] for key in _RETURNED if holder.get(key) not in (None, [])}


def _messages(messages: Iterable[ChatMessage], model: str) -> list[Json]:
    """A tool's message takes only text, so its images follow the last result of the turn, in a user's message."""
    sent: list[Json] = []
    shown: list[Json] = []
    for message in messages:
        if isinstance(message, ToolResult):
            sent.append({"role": "tool", "tool_call_id": message.call_id, "content": message.text})
            if message.images:
                shown += _parts(f"The image from the call {message.call_id}:", message.images)
            continue
        if shown:
            sent.append({"role": "user", "content": shown})
            shown = []
        sent.append(_reply(message, model) if isinstance(message, Reply) else _prompt(message))
    return [*sent, {"role": "user", "content": shown}] if shown else sent


def _prompt(message: ChatMessage) -> Json:
    text = message.text or "(nothing)"
    images = images_of(message)
    return {"role": message.role, "content": _parts(text, images) if images else text}


def _parts(text: str, images: Iterable[Image]) -> list[Json]:
    pictures = [{"type": "image_url", "image_url": {"url": image.data_url}} for image in images]
    return [{"type": "text", "text": text}, *pictures]


def _reply(reply: Reply, model: str) -> Json:
    fields, *call_fields = reply.native_items(PORTABLE, model) or reply.native_items(KIND, model) or [{}]
    if not reply.calls:
        return {"role": "assistant", "content": reply.text or "(nothing)", **fields}
    calls = list(map(_call, reply.calls))
    for call, returned in zip(calls, call_fields, strict=False):
        call |= returned
    return {"role": "assistant", "content": reply.text or None, "tool_calls": calls, **fields}


def _call(call: ToolCall) -> Json:
    function = {"name": valid_name(call.name), "arguments": valid_arguments(call.arguments)}
    return {"id": call.id, "type": "function", "function": function}
