"""A message is stored and printed as one flat record, whatever its kind."""

import json

import pytest

from contracts.conversation import MESSAGE, Note, Reply, Summary, SystemPrompt, ToolIntent, ToolResult, UserPrompt

EMPTY = {
    "version": 1,
    "text": "",
    "resumes": 0,
    "key": None,
    "calls": [],
    "stop": None,
    "model": None,
    "response_id": None,
    "usage": None,
    "native": {},
    "call_id": None,
    "is_error": False,
    "snapshot": None,
    "held_back": [],
    "refused_hosts": [],
    "data": None,
    "watermark": None,
}
OUTPUT = {
    "calls": [{"id": "c", "name": "search", "arguments": "{}", "redacted": False}],
    "stop": "complete",
    "model": "small",
    "response_id": "r1",
    "usage": {
        "calls": 1,
        "input_tokens": 7,
        "output_tokens": 2,
        "cache_read_tokens": 0,
        "cache_write_tokens": 0,
        "cost_usd": 0.5,
    },
}
RESULT = {"call_id": "c", "is_error": True, "snapshot": "a" * 64, "held_back": ["x"], "refused_hosts": ["h:80"]}


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        (SystemPrompt, {"role": "system", "text": "Be brief."}),
        (UserPrompt, {"role": "user", "key": "opening", "resumes": 2}),
        (Reply, {"role": "assistant", **OUTPUT, "native": {"openai": [{"type": "reasoning"}]}}),
        (ToolResult, {"role": "tool", **RESULT, "key": "stale", "data": {"status": "completed"}}),
        (Summary, {"role": "summary", **OUTPUT, "watermark": 9}),
        (ToolIntent, {"role": "intent", "call_id": "c", "text": "fetch"}),
        (Note, {"role": "note", "data": [1]}),
        (Note, {"role": "note", **OUTPUT}),
    ],
)
def test_a_row_with_every_field_loads_as_its_kind_and_prints_the_same(kind, fields):
    record = EMPTY | fields
    row = json.dumps({name: value for name, value in record.items() if value is not None})
    message = MESSAGE.validate_json(row)
    assert type(message) is kind
    added_later = dict.fromkeys(["base", "fork", "stop_detail", "omits", "git_folder"]) | {"images": [], "tools": []}
    if record["usage"]:
        added_later["usage"] = record["usage"] | {"estimated_calls": 0, "unpriced_calls": 0}
    assert message.model_dump(mode="json") == record | added_later
    assert MESSAGE.validate_json(message.model_dump_json(exclude_none=True)) == message
