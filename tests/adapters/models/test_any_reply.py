"""Whatever a server puts in any field, the result is a reply that can be journalled and sent back, or a clear error."""

import json
from contextlib import suppress
from copy import deepcopy

import httpx2
import pytest
from pydantic_core import to_json

from adapters.models.anthropic import Messages
from adapters.models.chat import ChatCompletions
from adapters.models.reader import ReplyReader
from adapters.models.responses import Responses
from common.text import Redactor
from contracts.conversation import MESSAGE, ModelRequest
from contracts.errors import ForgeError
from contracts.settings.models import ProviderSettings
from tests.support.dialects import KINDS, OPENING, answers_to, streamed

DIALECTS = {"openai-chat": ChatCompletions(), "openai": Responses(), "anthropic": Messages()}
ABSENT = object()
ODD_VALUES = [ABSENT, None, "", "x\0\ud800", 7, -1.5, float("nan"), True, [], ["x"], [None], [{}], {}, {"x": 1}]

USAGE = {"input_tokens": 3, "output_tokens": 1}
CHAT_MESSAGE = {
    "content": [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}, {"type": "text", "text": "hi"}],
    "refusal": None,
    "reasoning_content": "Hm.",
    "reasoning_details": [{"type": "reasoning.text", "index": 0, "text": "Hm.", "format": "f"}],
    "tool_calls": [{"index": 0, "id": "c", "function": {"name": "a", "arguments": "{}"}}],
}
BODIES = {
    "openai-chat": {"id": "r", "choices": [{"message": CHAT_MESSAGE, "finish_reason": "stop"}], "usage": USAGE},
    "openai": {
        "id": "r",
        "status": "completed",
        "incomplete_details": {"reason": None},
        "output": [
            {"type": "reasoning", "encrypted_content": "c2ln"},
            {"type": "message", "content": [{"type": "output_text", "text": "hi"}]},
            {"type": "function_call", "call_id": "c", "name": "a", "arguments": "{}"},
        ],
        "usage": USAGE,
    },
    "anthropic": {
        "id": "r",
        "content": [
            {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"},
            {"type": "text", "text": "hi"},
            {"type": "tool_use", "id": "c", "name": "a", "input": {}},
        ],
        "stop_reason": "tool_use",
        "usage": USAGE,
    },
}


def variants(value):
    """Every copy of the value in which one field, at any depth, is odd."""
    if not isinstance(value, dict | list):
        return
    for key in value if isinstance(value, dict) else range(len(value)):
        for odd in (*ODD_VALUES, *variants(value[key])):
            changed = deepcopy(value)
            changed[key] = odd
            if odd is ABSENT:
                del changed[key]
            yield changed


def responses(kind):
    body = BODIES[kind]
    for variant in variants(body):
        yield json.dumps(variant)
    for events in variants(streamed(kind, body).events or [body]):
        yield "".join(f"data: {json.dumps(event)}\n\n" for event in events)


@pytest.mark.parametrize("kind", KINDS)
def test_no_odd_field_raises_anything_but_an_error_of_forge(kind, runner):
    dialect = DIALECTS[kind]
    provider = ProviderSettings(kind=kind, base_url="http://127.0.0.1/v1", default_model="m")
    reader = ReplyReader(dialect, provider, Redactor([]))
    request = httpx2.Request("POST", provider.base_url)
    asked = ModelRequest(model="m", messages=OPENING)

    async def understood():
        replies = []
        for text in responses(kind):
            with suppress(ForgeError):
                replies.append(await reader.read(httpx2.Response(200, text=text, request=request), asked))
        return replies

    replies = runner.run(understood())
    assert len(replies) > 300
    for reply in replies:
        journalled = MESSAGE.validate_json(reply.but(model="m").model_dump_json(exclude_none=True))
        following = ModelRequest(model="m", messages=(*OPENING, journalled, *answers_to(journalled)))
        sent = to_json(dialect.body(following, provider))
        assert b"NaN" not in sent.replace(b'"NaN"', b""), reply
