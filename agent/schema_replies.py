"""`replies = "schema"`: tool calls as one strict JSON object a reply, for models without function calling."""

import json
import re
from typing import Any

from contracts.conversation import (
    ChatMessage,
    ModelRequest,
    Reply,
    Schema,
    ToolCall,
    ToolResult,
    ToolSpec,
    UserPrompt,
)

_OUTER_FENCE = re.compile(r"\A\s*```[\w-]*\s*(.*?)\s*```\s*\Z", re.DOTALL)
_FORMAT = 'Reply with one JSON object: {"call": {"tool": NAME, "arguments": {...}}}. The tools:'


def as_schema_request(request: ModelRequest) -> ModelRequest:
    system, *rest = request.messages
    manual = "\n".join([system.text, "", _FORMAT, *map(_describe, request.tools)])
    choices = [
        _object(tool={"type": "string", "enum": [tool.name]}, arguments=tool.parameters) for tool in request.tools
    ]
    return request.but(
        messages=(system.but(text=manual), *map(_as_plain_text, rest)),
        tools=(),
        reply_schema=_object(call={"anyOf": choices}),  # strict modes want an object at the root
    )


def read_call(reply: Reply) -> Reply:
    if reply.stop != "complete":
        return reply
    match _parse(reply.text):
        case {"call": {"tool": str(name), "arguments": dict(given)}} | {"tool": str(name), "arguments": dict(given)}:
            call = ToolCall(id=f"call_{(reply.response_id or '')[-24:]}", name=name, arguments=json.dumps(given))
            return reply.but(calls=(call,))
    return reply.but(stop="malformed")


def _parse(text: str) -> Any:
    """Tries the text unchanged before stripping a code fence, because a string inside may hold a fence."""
    for candidate in (text, _OUTER_FENCE.sub(r"\1", text)):
        try:
            return json.loads(candidate)
        except (ValueError, RecursionError):
            continue
    return None


def _as_plain_text(message: ChatMessage) -> ChatMessage:
    if isinstance(message, ToolResult):
        return UserPrompt(text=message.text)
    return message.but(calls=()) if isinstance(message, Reply) and message.calls else message


def _describe(tool: ToolSpec) -> str:
    parameters = [f"  {name}: {each.get('description', '')}" for name, each in tool.parameters["properties"].items()]
    return "\n".join([f"{tool.name}: {tool.description}", *parameters])


def _object(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}
