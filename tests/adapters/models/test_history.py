"""What goes back to a server: its own fields unchanged, and nothing that it would refuse for ever."""

import json

import pytest

from contracts.conversation import Image, Reply, ToolCall, ToolResult, UserPrompt
from contracts.values import digest_of
from tests.support.common import needs_specs
from tests.support.dialects import KINDS, answers_to, require_valid, simple
from tests.support.wire import Raw

IMAGE = Image(digest=digest_of("png"), media_type="image/png", width=1, height=1, base64="cG5n")
IMAGE_URL = "data:image/png;base64,cG5n"
TWO_CALLS = Reply(calls=[ToolCall(id=name, name="read_file", arguments="{}") for name in "ab"])
WITH_AN_IMAGE = (TWO_CALLS, ToolResult(call_id="a", text="A.", images=[IMAGE]), ToolResult(call_id="b", text="B."))
SIGNED = {"google": {"thought_signature": "c2ln"}}


def calls_and_results(kind, request):
    """Each call's id, name and arguments, and the id in each result."""
    if kind == "openai-chat":
        calls = [call for message in request["messages"] for call in message.get("tool_calls", ())]
        return (
            [(call["id"], call["function"]["name"], json.loads(call["function"]["arguments"])) for call in calls],
            [message["tool_call_id"] for message in request["messages"] if message["role"] == "tool"],
        )
    if kind == "openai":
        items = request["input"]
        return (
            [(item["call_id"], item["name"], json.loads(item["arguments"])) for item in items if "arguments" in item],
            [item["call_id"] for item in items if "output" in item],
        )
    blocks = [block for message in request["messages"] for block in message["content"]]
    return (
        [(block["id"], block["name"], block["input"]) for block in blocks if block["type"] == "tool_use"],
        [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"],
    )


def chat_reply(**message):
    return Raw(events=[{"choices": [{"delta": message, "finish_reason": "stop"}]}])


def thought(text):
    return {"type": "thinking", "thinking": [{"type": "text", "text": text}]}


def detail(**fields):
    return {"type": "reasoning.text", "index": 0, **fields}


@pytest.mark.parametrize("kind", KINDS)
def test_a_malformed_call_goes_back_in_a_valid_form(ask, wire, kind):
    written = ['{"path": "a.py}', "[1]", '{"n": NaN}', '```json\n{"n": 1}\n```', '{"text": "a\nb"}']
    calls = [ToolCall(id=str(index), name="read file!", arguments=text) for index, text in enumerate(written)]
    reply = Reply(calls=calls)
    ask(kind, simple(kind), reply, *answers_to(reply))
    sent, _ = calls_and_results(kind, wire.requests[0])
    assert [arguments for _, _, arguments in sent] == [{}, {}, {}, {"n": 1}, {"text": "a\nb"}]
    assert {name for _, name, _ in sent} == {"read_file_"}


def test_a_malformed_call_is_also_mended_among_the_items_that_go_back_unchanged(ask, wire):
    reasoning = {"type": "reasoning", "id": "rs", "summary": [], "encrypted_content": "c2ln"}
    call = {"type": "function_call", "id": "fc", "call_id": "c", "name": "finish", "arguments": '{"a'}
    reply = ask("openai", Raw({"status": "completed", "output": [reasoning, call]}))
    ask("openai", simple("openai"), reply, *answers_to(reply))
    assert reply.calls[0].arguments == '{"a'
    assert wire.requests[1]["input"][1:3] == [reasoning, call | {"arguments": "{}"}]


@pytest.mark.parametrize("kind", KINDS)
def test_ids_that_are_empty_repeated_or_another_models_are_replaced(ask, wire, kind):
    messages = []
    for model, ids in [("m", ["kept"]), ("m", [""]), ("m", ["x", "x"]), ("m", ["kept"]), ("other", ["functions.a:0"])]:
        reply = Reply(model=model, calls=[ToolCall(id=each, name="a", arguments="{}") for each in ids])
        messages += [reply, *answers_to(reply)]
    ask(kind, simple(kind), *messages)
    ask(kind, simple(kind), *messages, UserPrompt(text="Go on."))
    calls, results = calls_and_results(kind, wire.requests[0])
    assert [call[0] for call in calls] == results
    assert (results[0], len(set(results))) == ("kept", 6)
    assert all(each.isalnum() for each in results)
    assert calls_and_results(kind, wire.requests[1]) == (calls, results)


def test_reasoning_and_each_calls_signature_go_back_to_their_own_model_only(ask, wire):
    call = {"id": "c", "type": "function", "function": {"name": "finish", "arguments": "{}"}, "extra_content": SIGNED}
    reply = ask("openai-chat", chat_reply(reasoning_content="", tool_calls=[call]))
    for model in ("m", "other"):
        ask("openai-chat", simple("openai-chat"), reply, *answers_to(reply), request={"model": model})
    own, other = (request["messages"][2] for request in wire.requests[1:])
    assert own == {"role": "assistant", "content": None, "reasoning_content": "", "tool_calls": [call]}
    assert "reasoning_content" not in other and "extra_content" not in other["tool_calls"][0]


@pytest.mark.parametrize(
    ("deltas", "returned"),
    [
        ([{"reasoning_content": "H"}, {"reasoning_content": "m."}], {"reasoning_content": "Hm."}),
        ([{"reasoning": "H"}, {"reasoning": "m."}, {"reasoning": None}], {"reasoning": "Hm."}),
        (
            [{"extra_content": SIGNED, "thought_signature": "c2ln"}],
            {"extra_content": SIGNED, "thought_signature": "c2ln"},
        ),
        (
            [{"content": [thought("H")]}, {"content": [thought("m.")]}],
            {"content": [thought("Hm."), {"type": "text", "text": "hi"}]},
        ),
        (
            [{"reasoning_details": [each]} for each in (detail(text="H"), detail(text="m."), detail(signature="c2ln"))],
            {"reasoning_details": [detail(text="Hm.", signature="c2ln")]},
        ),
        (
            [{"reasoning_details": [detail(type="reasoning.encrypted", data=data)]} for data in ("YQ", "Yg")],
            {"reasoning_details": [detail(type="reasoning.encrypted", data=data) for data in ("YQ", "Yg")]},
        ),
    ],
    ids=["reasoning_content", "reasoning", "signatures", "typed parts", "signed details", "encrypted details"],
)
def test_reasoning_that_was_streamed_in_pieces_goes_back_whole(ask, wire, deltas, returned):
    pieces = [{"choices": [{"delta": delta}]} for delta in deltas]
    reply = ask("openai-chat", Raw(events=[*pieces, *chat_reply(content="hi").events]))
    ask("openai-chat", simple("openai-chat"), reply, *answers_to(reply))
    assert reply.text == "hi"
    assert wire.requests[1]["messages"][2] == {"role": "assistant", "content": "hi", **returned}


def test_every_reply_has_reasoning_content_once_one_has(ask, wire):
    reply = ask("openai-chat", chat_reply(content="hi", reasoning_content="Hm."))
    cut_off = Reply(text="h", stop="truncated", model="m")
    ask("openai-chat", simple("openai-chat"), cut_off, *answers_to(cut_off), reply, *answers_to(reply))
    assert [message.get("reasoning_content") for message in wire.requests[1]["messages"][2::2]] == ["", "Hm."]


@pytest.mark.parametrize(("form", "survives"), [("anthropic-claude-v1", False), ("google-gemini-v1", True)])
def test_only_claudes_reasoning_is_dropped_when_earlier_messages_change(ask, wire, form, survives):
    details = [{"type": "reasoning.text", "text": "Hm.", "signature": "c2ln", "format": form}]
    reply = ask("openai-chat", chat_reply(content="hi", reasoning_details=details))
    for sent in (reply, reply.unbound()):
        ask("openai-chat", simple("openai-chat"), sent, *answers_to(reply))
    before, after = (request["messages"][2].get("reasoning_details") for request in wire.requests[1:])
    assert (before, after) == (details, details if survives else None)


@pytest.mark.parametrize(("model", "is_asked"), [("anthropic/claude-opus-5", True), ("openai/gpt-5", False)])
def test_claude_through_openrouter_is_asked_to_cache(ask, wire, model, is_asked):
    ask("openai-chat", simple("openai-chat"), request={"model": model})
    assert wire.requests[0].get("cache_control") == ({"type": "ephemeral"} if is_asked else None)


@pytest.mark.parametrize(("model", "field"), [("gpt-5", "max_completion_tokens"), ("qwen3:8b", "max_tokens")])
def test_the_output_limit_has_the_name_that_the_server_reads(ask, wire, model, field):
    ask("openai-chat", simple("openai-chat"), request={"model": model}, max_output_tokens=99)
    assert {key: value for key, value in wire.requests[0].items() if key.startswith("max_")} == {field: 99}


def test_claude_gets_an_image_inside_the_result(ask, wire):
    ask("anthropic", simple("anthropic"), *WITH_AN_IMAGE)
    source = {"type": "base64", "media_type": "image/png", "data": "cG5n"}
    first, second = wire.requests[0]["messages"][2]["content"]
    assert first["content"] == [{"type": "text", "text": "A."}, {"type": "image", "source": source}]
    assert second["content"] == "B."


def test_responses_gets_an_image_inside_the_output(ask, wire):
    ask("openai", simple("openai"), *WITH_AN_IMAGE)
    first, second = wire.requests[0]["input"][-2:]
    assert first["output"][1] == {"type": "input_image", "image_url": IMAGE_URL, "detail": "auto"}
    assert second["output"] == "B."


@pytest.mark.parametrize("after", [(), (Reply(text="Red."), UserPrompt(text="Go on."))])
def test_chat_gets_an_image_after_the_last_result_of_the_turn(ask, wire, after):
    ask("openai-chat", simple("openai-chat"), *WITH_AN_IMAGE, *after)
    first, second, shown, *rest = wire.requests[0]["messages"][3:]
    assert (first["content"], second["content"], shown["role"], len(rest)) == ("A.", "B.", "user", len(after))
    assert shown["content"][1] == {"type": "image_url", "image_url": {"url": IMAGE_URL}}


@needs_specs
@pytest.mark.parametrize("kind", KINDS)
def test_a_request_with_images_is_valid(ask, wire, kind):
    ask(kind, simple(kind), *WITH_AN_IMAGE, UserPrompt(text="And this.", images=[IMAGE]))
    assert json.dumps(wire.requests[0]).count("cG5n") == 2
    require_valid(kind, wire.requests[0])


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_that_cannot_see_is_told_so(ask, wire, kind):
    ask(kind, simple(kind), *WITH_AN_IMAGE, vision=False)
    sent = json.dumps(wire.requests[0])
    assert "cG5n" not in sent and "this model cannot see images" in sent
