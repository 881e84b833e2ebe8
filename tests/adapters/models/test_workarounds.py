"""A server that refuses an optional part of a request is asked again without it."""

import json

import pytest

from contracts.conversation import Reply, ToolCall, ToolResult, UserPrompt
from contracts.errors import RequestRefused
from tests.support.dialects import FINISH, simple
from tests.support.wire import error

EARLIER = (
    Reply(
        model="m", calls=[ToolCall(id="c", name="finish", arguments="{}")], native={"portable": [{"reasoning": "x"}]}
    ),
    ToolResult(call_id="c", text="No."),
    UserPrompt(text="Go on."),
)
OPTIONS = {"cache_key": "k", "server_compaction_tokens": 5000}


def exchange(ask, wire, kind, refusal):
    """The refused request and the accepted one. A later request is accepted at once."""
    wire.play(error(400, refusal))
    for _ in range(2):
        ask(kind, simple(kind), *EARLIER, request=OPTIONS, max_output_tokens=99)
    refused, accepted, later = wire.requests
    assert later == accepted
    return refused, accepted


@pytest.mark.parametrize(
    ("kind", "refusal", "field"),
    [
        ("openai-chat", "Unrecognized request argument supplied: stream_options", "stream_options"),
        ("openai-chat", 'Unknown name "strict" at tools[0].function', "strict"),
        ("openai-chat", "messages.2: property 'reasoning' is unsupported", "reasoning"),
        ("openai-chat", "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.", "max_tokens"),
        ("openai", "Encrypted content is not supported with this model.", "include"),
        ("openai", "Unknown parameter: 'context_management'.", "context_management"),
        ("anthropic", "adaptive thinking is not supported on this model", "thinking"),
        ("anthropic", "tools.0.custom.strict: Extra inputs are not permitted", "strict"),
        ("anthropic", "Schema is too complex for compilation.", "strict"),
    ],
)
def test_a_refused_field_is_left_out(ask, wire, kind, refusal, field):
    refused, accepted = exchange(ask, wire, kind, refusal)
    assert f'"{field}":' in json.dumps(refused)
    assert f'"{field}":' not in json.dumps(accepted)


def test_the_output_limit_survives_a_change_of_its_name(ask, wire):
    _, accepted = exchange(ask, wire, "openai-chat", "'max_tokens' is not supported with this model")
    assert accepted["max_completion_tokens"] == 99


def test_claude_still_caches_where_the_top_level_mark_is_refused(ask, wire):
    _, accepted = exchange(ask, wire, "anthropic", "cache_control: Extra inputs are not permitted")
    assert "cache_control" not in accepted
    assert accepted["messages"][-1]["content"][-1]["cache_control"] == {"type": "ephemeral"}


def test_deepseek_gets_reasoning_content_on_a_reply_that_had_none(ask, wire):
    _, accepted = exchange(ask, wire, "openai-chat", "Missing `reasoning_content` field in the assistant message")
    assert accepted["messages"][2]["reasoning_content"] == ""


def test_gemini_gets_a_signature_on_a_call_that_had_none(ask, wire):
    _, accepted = exchange(ask, wire, "openai-chat", "Function call is missing a thought_signature")
    assert accepted["messages"][2]["tool_calls"][0]["extra_content"]["google"]["thought_signature"]


def test_mistral_gets_a_reply_between_a_result_and_a_prompt(ask, wire):
    _, accepted = exchange(ask, wire, "openai-chat", "Unexpected role 'user' after role 'tool'")
    assert [message["role"] for message in accepted["messages"][3:]] == ["tool", "assistant", "user"]


def test_a_change_that_does_not_help_is_tried_once_and_forgotten(ask, wire):
    refusal = error(400, "Unknown field stream_options")
    wire.play(refusal)
    with pytest.raises(RequestRefused, match="stream_options"):
        ask("openai-chat", refusal)
    ask("openai-chat", simple("openai-chat"))
    assert ["stream_options" in request for request in wire.requests] == [True, False, True]


def test_what_one_role_needs_does_not_change_the_tools_of_another(ask, wire):
    ask("anthropic", simple("anthropic"))
    wire.play(error(400, "Schema is too complex for compilation."))
    ask("anthropic", simple("anthropic"), request={"tools": (FINISH, FINISH.but(name="other"))})
    ask("anthropic", simple("anthropic"))
    assert wire.requests[-1] == wire.requests[0]
