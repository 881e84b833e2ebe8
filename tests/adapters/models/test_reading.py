"""The small fields in which servers differ. These replies are written here, so they need no recordings."""

import json

import pytest

from contracts.errors import TransientError
from tests.support.dialects import KINDS, simple
from tests.support.wire import Raw, error

DONE = "data: [DONE]\n\n"


def whole(message=None, reason="stop", **fields):
    return Raw({"choices": [{"message": message or {"content": "hi"}, "finish_reason": reason}], **fields})


def stream(*deltas, reason="stop"):
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
    return Raw(events=[*chunks, {"choices": [{"finish_reason": reason}]}, DONE])


def piece(name=None, arguments=None, **fields):
    return {"tool_calls": [{"function": {"name": name, "arguments": arguments}, **fields}]}


def calls_in(reply):
    return [(call.name, json.loads(call.arguments)) for call in reply.calls]


@pytest.mark.parametrize(
    "played",
    [
        whole({"content": [{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": "hi"}]}),
        whole({"content": ["h", {"text": "i"}], "tool_calls": None}),
        whole({"content": {"type": "output_text", "text": "hi"}}),
        whole(reason=None),
        whole(reason="EOS"),
        stream({"content": [{"type": "thinking", "thinking": "hm"}]}, {"content": "h"}, {"content": "i"}),
        stream({"content": None}, {"content": "hi"}, reason=None),
        Raw(events=[{"choices": [], "prompt_filter_results": []}, *stream({"content": "hi"}).events]),
        Raw(events=[": keep-alive\n\n", "event: ping\ndata: 1\n\n", whole().body]),
        Raw(events=stream({"content": "hi"}).events, headers={"Content-Type": "text/plain"}),
    ],
)
def test_text_is_found_in_any_shape(ask, played):
    reply = ask("openai-chat", played)
    assert (reply.text, reply.stop) == ("hi", "complete")


@pytest.mark.parametrize(
    "deltas",
    [
        [
            piece("a", '{"n"', index=0),
            piece("b", '{"n"', index=1),
            piece(None, ":1}", index=0),
            piece("", ":2}", index=1),
        ],
        [piece("a", '{"n":1}'), piece("b", '{"n":2}')],
        [piece("a", '{"n":1}', index=0, id=""), piece("b", '{"n":2}', index=0, id="")],
        [piece("a", {"n": 1}, index=0, id="same"), piece("b", {"n": 2}, index=1, id="same")],
        [piece("a", '{"n"', index=0, id="1"), piece(None, ":1}", index=0, id="2"), piece("b", '{"n":2}', index=1)],
        [piece("a", '{"n"', index=0), piece("a", ":1}", index=0), piece("b", '{"n":2}', index=1, id=7)],
        [piece("functions.a", '{"n":1}', index=0), piece("b<|channel|>commentary", '{"n":2}', index=1)],
    ],
    ids=["interleaved", "no index", "one index", "one id", "changing ids", "repeated name", "decorated names"],
)
def test_streamed_calls_are_told_apart_and_get_ids_of_their_own(ask, deltas):
    reply = ask("openai-chat", stream(*deltas))
    assert calls_in(reply) == [("a", {"n": 1}), ("b", {"n": 2})]
    assert len({call.id for call in reply.calls} - {""}) == 2


def test_two_calls_of_one_tool_with_no_index_or_id_stay_two(ask):
    reply = ask("openai-chat", stream(piece("a", '{"n":1}'), piece("a", '{"n":2}')))
    assert calls_in(reply) == [("a", {"n": 1}), ("a", {"n": 2})]


@pytest.mark.parametrize(
    "message",
    [
        piece("a", None),
        piece("a", " "),
        {"function_call": {"name": "a", "arguments": "{}"}},
        {"tool_calls": {"function": {"name": "a", "arguments": {}}}},
        {"tool_calls": [{"name": "a", "arguments": {}}]},
    ],
)
@pytest.mark.parametrize("form", [whole, stream])
def test_a_call_is_found_in_any_shape(ask, form, message):
    assert calls_in(ask("openai-chat", form(message))) == [("a", {})]


@pytest.mark.parametrize(
    ("reason", "stop"),
    [
        ("tool_use", "complete"),
        ("MAX_TOKENS", "truncated"),
        ("model_length", "truncated"),
        ("function_call_filter: MALFORMED_FUNCTION_CALL", "malformed"),
        ("SAFETY", "refused"),
        (7, "unknown"),
    ],
)
def test_another_makers_stop_reason_keeps_its_meaning(ask, reason, stop):
    reply = ask("openai-chat", whole(reason=reason))
    assert (reply.stop, reply.stop_detail) == (stop, None if stop == "complete" else str(reason))


@pytest.mark.parametrize("reason", ["error", "insufficient_system_resource"])
def test_a_server_that_gives_up_halfway_is_asked_again(ask, reason):
    with pytest.raises(TransientError, match=reason):
        ask("openai-chat", stream({"content": "h"}, reason=reason))


def test_an_error_after_the_output_limit_only_gives_the_usage(ask):
    cut_off = {"choices": [{"delta": {"content": "h"}, "finish_reason": "length"}]}
    ending = {"error": {"code": 400, "message": "Out of tokens"}, "usage": COUNTS}
    reply = ask("openai-chat", Raw(events=[cut_off, ending]))
    assert (reply.text, reply.stop, reply.usage.output_tokens) == ("h", "truncated", 3)


def test_a_character_that_is_split_between_two_pieces_is_whole(ask):
    reply = ask("openai-chat", stream({"content": "\ud83d"}, {"content": "\ude00 \ud83d"}))
    assert reply.text == "😀 \ufffd"


def test_a_stream_that_is_cut_is_not_a_reply(ask):
    with pytest.raises(TransientError, match="broke off"):
        ask("openai-chat", Raw(events=[{"choices": [{"delta": piece("a", "{}")}]}, 'data: {"choi']))


def test_claudes_reason_for_a_refusal_is_kept(ask):
    details = {"category": "cyber", "explanation": None}
    events = [
        {"type": "message_start", "message": {"id": "r", "content": []}},
        {"type": "message_delta", "delta": {"stop_reason": "refusal", "stop_details": details}},
    ]
    reply = ask("anthropic", Raw(events=events))
    assert (reply.stop, reply.stop_detail) == ("refused", "refusal: cyber")


COUNTS = {"prompt_tokens": 10, "completion_tokens": 3}
CACHE = {"cached_tokens": 4, "cache_write_tokens": 5}


@pytest.mark.parametrize(
    ("played", "tokens"),
    [
        (whole(usage=COUNTS | {"prompt_tokens_details": CACHE}), (1, 4, 5, 3)),
        (whole(usage=COUNTS | {"prompt_cache_hit_tokens": 4, "prompt_tokens_details": None}), (6, 4, 0, 3)),
        (whole(usage=COUNTS | {"total_tokens": 20}), (10, 0, 0, 10)),
        (whole(usage={"input_tokens": "10", "output_tokens": 3.0}), (10, 0, 0, 3)),
        (whole(x_groq={"usage": COUNTS}), (10, 0, 0, 3)),
        (Raw(events=[{"choices": [{"delta": {}, "finish_reason": "stop", "usage": COUNTS}]}]), (10, 0, 0, 3)),
        (Raw(events=[{"choices": [{"finish_reason": "stop"}], "x_groq": {"usage": COUNTS}}]), (10, 0, 0, 3)),
        (whole(), None),
        (whole(usage={"prompt_tokens": 0, "completion_tokens": 0}), None),
        (whole(usage={"prompt_tokens": -1, "completion_tokens": None}), None),
        (whole(usage="none"), None),
    ],
)
def test_usage_is_found_or_left_for_an_estimate(ask, played, tokens):
    usage = ask("openai-chat", played).usage
    counted = usage and (usage.input_tokens, usage.cache_read_tokens, usage.cache_write_tokens, usage.output_tokens)
    assert counted == tokens


@pytest.mark.parametrize(
    "played",
    [
        error(400, "Bad call", code="tool_use_failed", failed_generation="my api key is invalid"),
        error(500, "error parsing tool call: raw='{', err=unexpected end of JSON input"),
        Raw(events=[{"error": {"message": "Bad call", "code": "tool_use_failed"}}]),
    ],
)
def test_an_error_that_only_means_a_bad_call_is_a_malformed_reply(ask, played):
    reply = ask("openai-chat", played)
    assert (reply.stop, reply.calls) == ("malformed", ())
    assert "call" in reply.stop_detail


def test_claudes_call_that_is_not_json_is_a_malformed_reply(ask):
    events = [
        {"type": "content_block_start", "index": 0, "content_block": {"type": "tool_use", "id": "c", "name": "a"}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "input_json_delta", "partial_json": '{"a'}},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}},
    ]
    assert ask("anthropic", Raw(events=events)).stop == "malformed"


def test_items_that_the_last_event_leaves_out_are_taken_from_the_stream(ask):
    item = {"type": "function_call", "name": "a", "arguments": {}}
    events = [{"type": "response.output_item.done", "item": item}, {"type": "response.completed", "response": {}}]
    assert calls_in(ask("openai", Raw(events=events))) == [("a", {})]


@pytest.mark.parametrize("kind", KINDS[1:])
def test_events_that_are_not_known_are_passed_over(ask, kind):
    assert ask(kind, Raw(events=[{"type": "invented_later"}, *simple(kind).events])).stop == "complete"
