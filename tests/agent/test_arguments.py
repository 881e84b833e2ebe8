"""Arguments and schema replies that are typed loosely are taken as meant, where only one reading is possible."""

import json
from typing import Literal

import pytest
from pydantic import BaseModel, ConfigDict

from agent.schema_replies import as_schema_request, read_call
from agent.tools.schemas import decode_arguments, schema_of, validate_as
from contracts.conversation import Image, ModelRequest, Reply, ToolCall, ToolResult
from contracts.errors import ToolError
from contracts.values import digest_of
from tests.support.dialects import FINISH, OPENING


class Finding(BaseModel):
    file: str
    line: int | None = None


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid")

    argv: list[str] = []
    line: int = 1
    all: bool = False
    text: str = "default"
    status: Literal["completed", "blocked"] = "blocked"
    findings: list[Finding] = []


def read(text):
    return validate_as(Arguments, decode_arguments(text)).model_dump(exclude_defaults=True)


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ({"argv": '["ls", "-l"]'}, {"argv": ["ls", "-l"]}),
        ({"argv": "ls"}, {"argv": ["ls"]}),
        ({"argv": ["head", 5]}, {"argv": ["head", "5"]}),
        ({"line": "2", "all": "true"}, {"line": 2, "all": True}),
        ({"line": "null", "argv": "", "text": "null"}, {"text": "null"}),
        ({"line": "", "text": '["kept"]'}, {"text": '["kept"]'}),
        ({"status": "Completed "}, {"status": "completed"}),
        ({"findings": '[{"file": "a", "line": "3"}]'}, {"findings": [{"file": "a", "line": 3}]}),
        ({"findings": {"file": "a", "line": None}}, {"findings": [{"file": "a"}]}),
    ],
)
def test_a_value_with_one_reading_is_converted(given, meant):
    assert read(json.dumps(given)) == meant


@pytest.mark.parametrize(
    "given",
    [
        {"argv": "ls -l"},
        {"argv": '["ls"'},
        {"argv": r'["\ud800"]'},
        {"line": "two"},
        {"line": 1.5},
        {"text": True},
        {"text": 1.10},
        {"text": {"a": 1}},
        {"status": "done"},
    ],
)
def test_a_value_with_no_sure_reading_is_refused(given):
    with pytest.raises(ToolError, match=f"Wrong arguments. {next(iter(given))}"):
        read(json.dumps(given))


@pytest.mark.parametrize(
    "text", ['```json\n{"text": "a\\nb"}\n```', '{"text": "a\nb"}', json.dumps('{"text": "a\\nb"}')]
)
def test_a_fence_a_raw_line_break_and_double_encoding_are_undone(text):
    assert read(text) == {"text": "a\nb"}


@pytest.mark.parametrize(
    "text",
    [
        '<think>Use {"tool": "b"}?</think>\n{"call": {"tool": "a", "arguments": {"text": "```"}}}',
        '```json\n{"tool": "a", "arguments": {"text": "```"}}\n```',
        json.dumps({"name": "a", "arguments": '{"text": "```"}'}),
    ],
)
def test_a_schema_reply_is_found_in_any_wrapping(text):
    (call,) = read_call(Reply(text=text, stop="complete")).calls
    assert (call.name, json.loads(call.arguments)) == ("a", {"text": "```"})


def test_schema_mode_keeps_images_and_the_calls_that_were_made_before_it_was_chosen():
    image = Image(digest=digest_of("png"), media_type="image/png", width=1, height=1, base64="cG5n")
    earlier = Reply(calls=[ToolCall(id="c", name="read_file", arguments='{"path": "a.png"}')])
    messages = (*OPENING, earlier, ToolResult(call_id="c", text="A.", images=[image]))
    *_, reply, result = as_schema_request(ModelRequest(model="m", messages=messages, tools=(FINISH,))).messages
    assert json.loads(reply.text) == {"call": {"tool": "read_file", "arguments": {"path": "a.png"}}}
    assert (result.role, result.images[0].base64) == ("user", "cG5n")


def test_changing_a_schema_does_not_change_the_next_callers():
    class Order(BaseModel):
        size: Literal["small", "large"]

    schema = schema_of(Order)
    schema["required"].clear()
    schema["properties"]["size"]["enum"].clear()
    again = schema_of(Order)
    assert (again["required"], again["properties"]["size"]["enum"]) == (["size"], ["small", "large"])
