"""Ollama cuts a request without saying so. Only its count of the prompt's tokens shows it."""

import pytest

from contracts.conversation import ToolResult, UserPrompt
from contracts.errors import NeedsPerson
from tests.support.wire import Raw

CALL = {"tool_calls": [{"id": "c", "function": {"name": "finish", "arguments": "{}"}}]}
RESULT = ToolResult(call_id="c", text="word " * 300)


def counted(tokens, fingerprint="fp_ollama"):
    usage = {"prompt_tokens": tokens, "completion_tokens": 1000}
    return Raw({"system_fingerprint": fingerprint, "choices": [{"message": CALL}], "usage": usage})


def test_fewer_tokens_than_words_pauses_and_names_the_setting(ask):
    long_prompt = UserPrompt(text="word " * 6000)
    with pytest.raises(NeedsPerson, match=r"read 4,096 tokens of at least 6,003.*OLLAMA_CONTEXT_LENGTH"):
        ask("openai-chat", counted(4096), long_prompt)
    assert ask("openai-chat", counted(6500), long_prompt).calls
    assert ask("openai-chat", counted(4096, "fp_another"), long_prompt).calls


def test_a_count_that_does_not_grow_with_the_conversation_pauses(ask):
    first = ask("openai-chat", counted(3900))
    with pytest.raises(NeedsPerson, match="read 3,950 tokens of at least 4,200"):
        ask("openai-chat", counted(3950), first, RESULT)
    assert ask("openai-chat", counted(4300), first, RESULT).calls


def test_a_count_may_fall_after_compaction_or_when_a_template_drops_reasoning(ask):
    first = ask("openai-chat", counted(3900))
    assert ask("openai-chat", counted(1100), first.unbound(), RESULT).calls
    assert ask("openai-chat", counted(3300), first, RESULT, UserPrompt(text="Go on.")).calls


@pytest.mark.parametrize("limit", [4096, 4095, 2050, 8000])
def test_a_round_count_that_a_longer_request_does_not_raise_pauses(ask, wire, limit):
    wire.play(counted(limit))
    with pytest.raises(NeedsPerson, match=rf"read only {limit:,} tokens.*OLLAMA_CONTEXT_LENGTH"):
        ask("openai-chat", counted(limit))
    first, second = (request["messages"][-1]["content"] for request in wire.requests)
    assert second.startswith(first) and second != first


def test_a_count_that_is_round_by_chance_costs_one_more_call(ask, wire):
    wire.play(counted(4096))
    first = ask("openai-chat", counted(4106))
    assert (first.usage.calls, first.usage.input_tokens) == (2, 8202)
    assert ask("openai-chat", counted(4500), first, RESULT).calls
    assert len(wire.requests) == 3
