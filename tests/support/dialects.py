"""Replies in each of the three wire formats, and checks of requests against the providers' specs."""

import json
from functools import cache

import jsonschema

from agent.tools.schemas import schema_of
from contracts.conversation import SystemPrompt, ToolResult, ToolSpec, UserPrompt
from stations.support.reports import AgentReport
from tests.support.common import SPECS
from tests.support.wire import Raw, Reply

KINDS = ["openai-chat", "openai", "anthropic"]
OPENING = (SystemPrompt(text="Be brief."), UserPrompt(text="Go."))
FINISH = ToolSpec(name="finish", description="End.", parameters=schema_of(AgentReport))


def streamed(kind, body):
    """The events in which the provider would have sent this reply."""
    if kind == "openai":
        return Raw(events=[{"type": "response.created"}, {"type": f"response.{body['status']}", "response": body}])
    if kind == "openai-chat":
        return Raw(body)
    events = [{"type": "message_start", "message": body | {"content": [], "stop_reason": None}}]
    for index, block in enumerate(body["content"]):
        pieces = {key: block[key] for key in ("text", "thinking", "signature") if key in block}
        start = block | dict.fromkeys(pieces, "") | ({"input": {}} if "input" in block else {})
        pieces |= {"partial_json": json.dumps(block["input"])} if "input" in block else {}
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        for key, text in pieces.items():
            name = "input_json_delta" if key == "partial_json" else f"{key}_delta"
            events += [
                {"type": "content_block_delta", "index": index, "delta": {"type": name, key: part}}
                for part in (text[:3], text[3:])
            ]
    usage = {"output_tokens": body["usage"]["output_tokens"], "input_tokens": None}
    return Raw(
        events=[
            *events,
            {"type": "message_delta", "delta": {"stop_reason": body["stop_reason"]}, "usage": usage},
            {"type": "message_stop"},
        ]
    )


def simple(kind, stop=None):
    usage = {"input_tokens": 3, "output_tokens": 1}
    if kind == "openai-chat":
        return Reply(text="hi", finish_reason=stop)
    if kind == "anthropic":
        return streamed(
            kind,
            {"id": "r", "content": [{"type": "text", "text": "hi"}], "stop_reason": stop or "end_turn", "usage": usage},
        )
    status = {"status": "incomplete", "incomplete_details": {"reason": stop}} if stop else {"status": "completed"}
    return streamed(kind, {"id": "r", "output": [], "usage": usage, **status})


def require_valid(kind, request):
    file, path = {
        "openai": ("openai/openapi.json", "/responses"),
        "openai-chat": ("openai/openapi.json", "/chat/completions"),
        "anthropic": ("anthropic/openapi.derived.json", "/v1/messages"),
    }[kind]
    spec = _spec(file)
    schema = spec["paths"][path]["post"]["requestBody"]["content"]["application/json"]["schema"]
    body = {key: value for key, value in request.items() if key != "stream" or kind != "anthropic"}
    closed = {**schema, "components": spec["components"], "unevaluatedProperties": False}
    jsonschema.Draft202012Validator(closed).validate(body)


@cache
def _spec(file):
    return json.loads((SPECS / file).read_text().replace('"oneOf"', '"anyOf"'))  # its branches overlap


def answers_to(reply):
    """What the loop would send after this reply."""
    return [ToolResult(call_id=call.id, text="ok") for call in reply.calls] or [UserPrompt(text="Go on.")]
