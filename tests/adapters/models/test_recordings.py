"""What each exchange recorded from a live Chat Completions server means, and what the next request returns of it."""

import json
from dataclasses import dataclass

import pytest

from contracts.errors import TransientError
from tests.support.common import SPECS, needs_specs
from tests.support.dialects import answers_to, require_valid
from tests.support.wire import Raw, Reply

pytestmark = needs_specs

FOLDER = SPECS / "compatible" / "recorded"
BAD_CALL = "Tool call validation failed"
OWN_FIELDS = {"role", "content", "tool_calls"}
SIGNATURES = ("extra_content", "thought_signature")
THOUGHT = ("reasoning",)
THOUGHT_CONTENT = ("reasoning_content",)
THOUGHT_DETAILS = ("reasoning", "reasoning_details")


@dataclass
class Meaning:
    text: str  # how it begins
    tokens: tuple[int, int, int] | None  # new input, input from the cache, output
    returned: tuple[str, ...] = ()  # the fields that go back
    calls: tuple[tuple[str, dict], ...] = ()
    stop: str = "complete"


MEANINGS = {
    "deepseek-thinking-stream": [Meaning("Hello there! 😊 How can I help you today?", (6, 0, 212), THOUGHT_CONTENT)],
    "deepseek-thinking-with-tools": [
        Meaning("Let me load", (51, 512, 116), THOUGHT_CONTENT, (("load_capability", {"id": "DICE_ROLL"}),)),
        Meaning("Let me get", (875, 0, 79), THOUGHT_CONTENT, (("get_player_name", {}), ("roll_dice", {}))),
        Meaning("🎉 **Congratulations", (80, 896, 61), THOUGHT_CONTENT),
    ],
    "gemini-calls-without-id": [  # its thinking is counted only in the total
        Meaning("", (35, 0, 74), SIGNATURES, (("get_current_time", {}),)),
        Meaning("The current time is Noon.", (66, 0, 34), SIGNATURES),
    ],
    "groq-bad-tool-call": [
        Meaning('{"name": "get_something_by_name"', None, stop="malformed"),
        Meaning("", (301, 0, 52), THOUGHT, (("get_something_by_name", {"name": "test"}),)),
        Meaning("The first call failed", (80, 256, 96), THOUGHT),
    ],
    "groq-bad-tool-call-stream": [
        Meaning('{"name": "get_something_by_name"', None, stop="malformed"),
        Meaning("", (304, 0, 49), THOUGHT, (("get_something_by_name", {"name": "example"}),)),
        Meaning("The tool returned the expected result", (339, 0, 58), THOUGHT),
    ],
    "groq-usage-stream": [Meaning("The weather in San Francisco", (5003, 0, 359), THOUGHT)],
    "mistral-thinking": [Meaning("Crossing a river is quite different", (664, 0, 747))],
    "mistral-thinking-stream": [Meaning("To cross the street safely", (10, 0, 232))],
    "ollama-tool-call": [
        Meaning("Paris.", (134, 0, 122), THOUGHT),
        Meaning("", (206, 0, 194), THOUGHT, (("final_result", {"city": "Paris", "country": "France"}),)),
    ],
    "openrouter-error-in-stream": [Meaning("", (43, 0, 10), THOUGHT_DETAILS, stop="truncated")],
    "openrouter-reasoning-round-trip": [
        Meaning("Hello! How can I help you today?", (8, 0, 15)),
        Meaning("Short answer: Very large.", (41, 0, 1457), THOUGHT_DETAILS),
    ],
    "openrouter-reasoning-stream": [Meaning("2 + 2 = 4", (43, 0, 36), THOUGHT_DETAILS)],
    "openrouter-tool-call": [
        Meaning("", (134, 0, 43), (), (("divide", {"numerator": 123, "denominator": 456, "on_inf": "infinity"}),))
    ],
    "zai-thinking-round-trip": [
        Meaning("17 * 19 is 323.", (17, 0, 172), THOUGHT_CONTENT),
        Meaning("323 * 2 is 646.", (198, 0, 134), THOUGHT_CONTENT),
    ],
}


def responses(name):
    return [exchange["response"] for exchange in json.loads((FOLDER / f"{name}.json").read_text())]


def played(response):
    body = response["body"]
    return Raw(events=[body]) if isinstance(body, str) else Raw(body, response["status"])


def deltas(response):
    chunks = [json.loads(line[5:]) for line in response["body"].split("\n") if line.startswith("data: {")]
    return [choice["delta"] for chunk in chunks for choice in chunk.get("choices", ())]


def as_recorded(response, field):
    if isinstance(response["body"], dict):
        return response["body"]["choices"][0]["message"][field]
    pieces = [delta[field] for delta in deltas(response) if delta.get(field)]
    if field != "reasoning_details":
        return "".join(pieces)
    # Each of these streams holds one block, whose signature comes last.
    parts = [part for piece in pieces for part in piece]
    return [parts[0] | parts[-1] | {"text": "".join(part.get("text", "") for part in parts)}]


def sent_back(ask, wire, reply):
    ask("openai-chat", Reply(text="Fine."), reply, *answers_to(reply))
    require_valid("openai-chat", wire.requests[-1])
    return wire.requests[-1]["messages"][2:]


def test_every_recording_has_a_meaning():
    counts = {path.stem: len(responses(path.stem)) for path in FOLDER.glob("*.json")}
    assert counts == {name: len(meanings) for name, meanings in MEANINGS.items()} | {"openrouter-429": 3}


@pytest.mark.parametrize("name", [name for name in MEANINGS if not name.startswith("mistral")])
def test_a_recording_is_understood_and_goes_back(ask, wire, name):
    for response, meaning in zip(responses(name), MEANINGS[name], strict=True):
        reply = ask("openai-chat", played(response))
        require_meaning(reply, meaning)

        message, *answers = sent_back(ask, wire, reply)
        returned = {field: value for field, value in message.items() if field not in OWN_FIELDS}
        assert returned == {field: as_recorded(response, field) for field in meaning.returned}
        assert message["content"] == (reply.text or (None if reply.calls else "(nothing)"))
        calls = message.get("tool_calls", [])
        functions = [call["function"] for call in calls]
        assert tuple((each["name"], json.loads(each["arguments"])) for each in functions) == meaning.calls
        ids = [call["id"] for call in calls]
        assert all(ids)
        assert [answer["tool_call_id"] for answer in answers if answer["role"] == "tool"] == ids


def require_meaning(reply, meaning):
    usage = reply.usage
    assert reply.stop == meaning.stop
    assert reply.text.startswith(meaning.text) and bool(reply.text) == bool(meaning.text)
    assert tuple((call.name, json.loads(call.arguments)) for call in reply.calls) == meaning.calls
    assert (usage and (usage.input_tokens, usage.cache_read_tokens, usage.output_tokens)) == meaning.tokens
    assert (BAD_CALL in (reply.stop_detail or "")) == (meaning.stop == "malformed")


@pytest.mark.parametrize("name", ["mistral-thinking", "mistral-thinking-stream"])
def test_mistrals_thinking_stays_out_of_the_text_and_goes_back_as_parts(ask, wire, name):
    (response,) = responses(name)
    reply = ask("openai-chat", played(response))
    require_meaning(reply, *MEANINGS[name])

    ask("openai-chat", Reply(text="Fine."), reply, *answers_to(reply))  # OpenAI's spec has no such parts
    if name == "mistral-thinking":
        parts = as_recorded(response, "content")
    else:
        thinking = [delta["content"][0]["thinking"] for delta in deltas(response) if isinstance(delta["content"], list)]
        thought = {"type": "text", "text": "".join(part["text"] for piece in thinking for part in piece)}
        parts = [{"type": "thinking", "thinking": [thought]}, {"type": "text", "text": reply.text}]
    assert wire.requests[-1]["messages"][2] == {"role": "assistant", "content": parts}


def test_openrouters_429_is_transient_and_the_same_request_can_follow(ask, wire):
    for response in responses("openrouter-429"):
        with pytest.raises(TransientError, match="temporarily rate-limited upstream"):
            ask("openai-chat", played(response))
    assert wire.requests == [wire.requests[0]] * 3
