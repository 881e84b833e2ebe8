"""What a conversation's requests keep through a pause, a change of settings, an upgrade and a refusal."""

import json
from io import BytesIO

import pytest
from PIL import Image as Pillow

from adapters.store.schema import messages as journal_rows
from agent import omissions
from agent.conversation import Conversation
from agent.tools.changes import changes_notice
from contracts.conversation import Image, Omission, Reply, Summary, ToolCall, ToolList, ToolResult
from contracts.errors import ContextOverflow, NeedsPerson, RequestRefused, TransientError
from contracts.values import digest_of
from forge.units import spending
from tests.support.bench import IMPLEMENT_ONLY
from tests.support.dialects import FINISH, OPENING, streamed
from tests.support.repos import FIX, commit
from tests.support.wire import Raw, call, error, finish

pytestmark = pytest.mark.quick_check

WRONG_KEY = error(401, "Wrong key")
READ = call("read_file", path="calc.py")
IMAGE = Image(digest=digest_of("png"), media_type="image/png", width=1, height=1, base64="cG5n")
THINKING = Reply(calls=[ToolCall(id="c", name="a", arguments="{}")], native={"anthropic": [{"type": "thinking"}]})
SEEN = ToolResult(call_id="c", text="A.", images=[IMAGE])


class ClaudeWithBoundThinking:
    """Signs each thought with all that came before it, and refuses a request in which that has changed."""

    def __init__(self, *replies):
        self.replies = list(replies)
        self.refusals = 0

    def __call__(self, request):
        for index, message in enumerate(request["messages"]):
            signature = message["content"][0].get("signature")
            if signature not in (None, self.signature(request, index)):
                self.refusals += 1
                return error(400, f"messages.{index}.content.0: Invalid `signature` in `thinking` block")
        reply = self.replies.pop(0)
        if isinstance(reply, Raw):
            return reply
        signature = self.signature(request, len(request["messages"]))
        ((name, arguments),) = reply.calls
        content = [
            {"type": "thinking", "thinking": "Let me see.", "signature": signature},
            {"type": "tool_use", "id": signature[:9], "name": name, "input": arguments},
        ]
        usage = {"input_tokens": 3, "output_tokens": 1}
        return streamed("anthropic", {"id": "r", "content": content, "stop_reason": "tool_use", "usage": usage})

    def signature(self, request, count):
        return digest_of(json.dumps([request["system"], request["tools"], request["messages"][:count]]))


def thoughts_in(request):
    return json.dumps(request["messages"]).count('"signature"')


def conversation_of(*messages, resumes=0):
    return Conversation("c", [*OPENING, ToolList(tools=[FINISH]), *messages], journal=None, resumes=resumes)


def test_tools_and_system_prompt_outlast_new_settings(bench, wire, repo):
    bench.configure(provider={"kind": "anthropic"})
    claude = wire.otherwise = ClaudeWithBoundThinking(READ, WRONG_KEY, call("search", pattern="add"), FIX, finish())
    assert bench.run(repo, IMPLEMENT_ONLY).pause == "provider"

    bench.configure(agents={"implementer": {"tools": ["read_file", "write_file"], "instructions": "New words."}})
    assert bench.resume(accept=True).status == "completed"
    first, *_, last = wire.requests
    assert all((each["system"], each["tools"]) == (first["system"], first["tools"]) for each in wire.requests)
    assert (claude.refusals, thoughts_in(last)) == (0, 3)
    assert json.dumps(last["messages"]).count("`search` is no longer available") == 1
    assert "'search' is not granted" in bench.results()[1]


def test_a_conversation_that_recorded_no_tools_goes_on_without_its_earlier_thinking(bench, wire, repo):
    """The release recorded none, and its tools had other descriptions."""
    bench.configure(provider={"kind": "anthropic"})
    claude = wire.otherwise = ClaudeWithBoundThinking(READ, WRONG_KEY, FIX, finish())
    bench.run(repo, IMPLEMENT_ONLY)
    with bench.services.store.database.engine.begin() as connection:
        is_tool_list = journal_rows.c.body.contains('"role":"tools"')
        assert connection.execute(journal_rows.delete().where(is_tool_list)).rowcount == 1

    bench.configure(agents={"implementer": {"tools": ["read_file", "write_file"]}})
    assert bench.resume(accept=True).status == "completed"
    assert (claude.refusals, [thoughts_in(request) for request in wire.requests]) == (0, [0, 1, 0, 1])
    assert wire.requests[-1]["system"] == wire.requests[0]["system"]


def test_thinking_that_the_server_refuses_is_left_out_and_the_run_goes_on(bench, wire, repo):
    bench.configure(provider={"kind": "anthropic"})
    wire.otherwise = ClaudeWithBoundThinking(READ, error(400, "Invalid `signature` in `thinking` block"), FIX, finish())
    assert bench.run(repo, IMPLEMENT_ONLY).status == "completed"
    assert [thoughts_in(request) for request in wire.requests] == [0, 1, 0, 1]
    assert "Invalid `signature`" in bench.messages("omission")[0].text


def test_an_image_survives_a_resume_and_is_left_out_once_the_server_refuses_it(bench, wire, repo):
    picture = BytesIO()
    Pillow.new("RGB", (4, 3), "red").save(picture, "PNG")
    (repo / "shot.png").write_bytes(picture.getvalue())
    commit(repo)
    wire.play(call("read_file", path="shot.png"), WRONG_KEY)
    assert bench.run(repo, IMPLEMENT_ONLY).pause == "provider"

    bench.configure()  # another worker
    wire.play(error(400, "unknown variant `image_url`, expected `text`"), FIX, finish())
    assert bench.resume().status == "completed"
    before, after = (request["messages"][4]["content"][1]["image_url"]["url"] for request in wire.requests[1:3])
    assert before == after and before.startswith("data:image/png;base64,iVBOR")
    assert "base64" not in json.dumps(wire.requests[3])
    assert "4x3 pixels.\n[The image is not shown" in wire.requests[3]["messages"][3]["content"]


def test_a_bad_call_that_the_server_caught_is_explained_and_its_usage_estimated(bench, wire, repo):
    wire.play(error(400, "missing property 'path'", code="tool_use_failed", failed_generation="{}"), FIX, finish())
    status = bench.run(repo, IMPLEMENT_ONLY)
    assert "The server said: missing property 'path'" in wire.requests[1]["messages"][-1]["content"]
    assert (status.status, status.usage.calls, status.usage.estimated_calls) == ("completed", 3, 1)
    assert status.usage.total > 220 + len(wire.requests[0]["messages"][0]["content"]) // 4
    assert "estimated for 1 of the calls" in spending(status.usage)


def test_a_change_of_tools_is_told_once_also_when_it_is_undone_and_outlasts_a_summary():
    removed = changes_notice(conversation_of(), [])
    assert changes_notice(conversation_of(), [FINISH, FINISH.but(name="granted_later")]) is None
    assert changes_notice(conversation_of(removed), []) is None
    restored = changes_notice(conversation_of(removed), [FINISH])
    assert "match their descriptions again" in restored.text
    assert changes_notice(conversation_of(removed, restored), []).text == removed.text
    assert conversation_of(removed, Summary(text="So far.", watermark=4)).recall()[-1] == removed


def test_a_summary_drops_only_the_thinking_that_came_before_it():
    answer = ToolResult(call_id="c")
    summary = Summary(text="So far.", watermark=5)
    recalled = conversation_of(THINKING, answer, THINKING, answer, summary, THINKING, answer).recall()
    assert [bool(message.native) for message in recalled if isinstance(message, Reply)] == [False, True]


def test_each_omission_is_tried_once_and_then_the_run_pauses():
    refusal = RequestRefused("No.", "No.", about_reasoning=True)
    entries = [THINKING, SEEN]
    for expected in ("reasoning", "images"):
        entries.append(omissions.after(refusal, conversation_of(*entries)))
        assert entries[-1].omits == expected
    assert omissions.after(refusal, conversation_of(*entries)) is None


def test_an_image_that_is_read_after_an_omission_is_sent():
    recalled = conversation_of(THINKING, SEEN, Omission(omits="images"), THINKING, SEEN).recall()
    assert [len(message.images) for message in recalled if isinstance(message, ToolResult)] == [0, 1]


def outage():
    pause = NeedsPerson("provider", "Down.")
    pause.__cause__ = TransientError("Down.")
    return pause


@pytest.mark.parametrize(
    ("failure", "resumes", "is_left_out"),
    [
        (ContextOverflow("Too long."), 0, True),
        (NeedsPerson("provider", "Wrong key."), 1, False),
        (outage(), 0, False),
        (outage(), 1, True),
    ],
)
def test_images_are_left_out_only_if_they_may_be_the_cause(failure, resumes, is_left_out):
    assert bool(omissions.after(failure, conversation_of(THINKING, SEEN, resumes=resumes))) == is_left_out
