from itertools import count, pairwise

import pytest

from agent.conversation import Conversation
from contracts import conversation as entries
from tests.support.bench import IMPLEMENT_ONLY
from tests.support.repos import FIX, commit
from tests.support.wire import Reply, call, error, finish

pytestmark = pytest.mark.quick_check

OVERFLOW = error(400, "too many tokens", code="context_length_exceeded")


def size(request):
    return len(str(request["messages"]))


@pytest.fixture
def long_talk(bench, wire, repo):
    commit(repo, {"long.txt": "a line of text\n" * 200})

    def run(turns, summary="SUMMARY", *, lines=1, thought="a long thought " * 45):
        """By default the model's own words fill the conversation, and those are never elided."""
        numbers = count(1)

        def reply(request):
            if "tools" not in request:
                return Reply(text=summary)
            number = next(numbers)
            read = call("read_file", path="long.txt", start_line=number, max_lines=lines)
            return Reply(read.calls, thought) if number <= turns else finish()

        wire.play(FIX)
        wire.otherwise = reply
        return bench.run(repo, IMPLEMENT_ONLY)

    return run


def test_a_summary_replaces_old_turns_and_keeps_calls_with_their_results(bench, wire, long_talk):
    bench.configure(
        compaction={"local_trigger_chars": 8000, "keep_recent_messages": 3}, agents={"compactor": {"model": "cheap"}}
    )
    status = long_talk(30)
    compactions = [index for index, request in enumerate(wire.requests) if request["model"] == "cheap"]
    assert len(compactions) == 2 and status.usage.calls == len(wire.requests)
    for index in compactions:
        before, after = wire.requests[index - 1], wire.requests[index + 1]
        assert size(after) < size(before) and after["messages"][:2] == before["messages"][:2]
        assert [message["role"] for message in after["messages"][2:]] == ["user", "assistant", "tool"]
        assert after["messages"][2]["content"].endswith("SUMMARY")
    assert "SUMMARY" in str(wire.requests[compactions[1]])


def test_old_output_is_elided_in_rare_large_steps_before_anything_is_summarised(bench, wire, long_talk):
    bench.configure(compaction={"local_trigger_chars": 20_000, "keep_recent_messages": 4})
    long_talk(24, lines=150, thought="")
    assert all("tools" in request for request in wire.requests)
    sent = [request["messages"] for request in wire.requests]
    rewrites = [(before, after) for before, after in pairwise(sent) if after[: len(before)] != before]
    assert 2 <= len(rewrites) == len(bench.messages("elision")) <= 4
    for before, after in rewrites:
        assert len(str(after)) < len(str(before)) - 8000
        assert [each for each in after if each["role"] != "tool"][:-1] == [e for e in before if e["role"] != "tool"]
        *old, kept, last = (each["content"] for each in after[4:] if each["role"] == "tool")
        assert all("elided. It ended: [Lines" in text for text in old)
        assert (kept.count("a line of text"), last.count("a line of text")) == (150, 150)
    assert not any("elided" in text for text in bench.results())


def test_a_conversation_that_is_rebuilt_from_its_journal_has_the_same_elisions():
    image = entries.Image(digest="0" * 64, media_type="image/png", width=9, height=9)
    thinking = entries.Reply(native={"anthropic": ["signed"]})
    long = entries.ToolResult(call_id="a", text="x" * 1000 + "\n[exit status 3]", images=[image])
    journal = [entries.SystemPrompt(), entries.UserPrompt(), thinking, long, thinking, long]
    journal += [entries.Elision(watermark=4), thinking]
    stored = [entries.MESSAGE.validate_json(each.model_dump_json(exclude_none=True)) for each in journal]
    _, _, _, old, unbound, kept, later = Conversation("talk", stored, None, 0).recall()
    stub = "[Old output of 1,016 characters, elided. It ended: [exit status 3]]"
    assert old == entries.ToolResult(call_id="a", text=stub)
    assert (kept, unbound.native, later) == (long, {}, thinking)


def test_an_overflow_elides_first_and_summarises_if_that_was_not_enough(bench, wire, repo):
    commit(repo, {"long.txt": "text " * 1000})
    reads = [call("read_file", path="long.txt", max_lines=number) for number in (1, 2, 3)]
    wire.play(*reads, OVERFLOW, OVERFLOW, Reply(text="SUMMARY"), FIX, finish())
    assert bench.run(repo, IMPLEMENT_ONLY).status == "completed"
    assert [str(request).count("elided") for request in wire.requests[3:7]] == [0, 2, 2, 0]
    assert ["tools" in request for request in wire.requests[3:7]] == [True, True, False, True]


def test_a_verbose_compactor_still_shrinks_the_request(bench, wire, long_talk):
    bench.configure(compaction={"local_trigger_chars": 4000})
    assert long_talk(20, summary="words " * 9000).status == "completed"
    assert max(size(request) for request in wire.requests if "tools" in request) < size(wire.requests[0]) + 9000


def test_recall_messages_bounds_the_request(bench, wire, long_talk):
    bench.configure(memory={"recall_messages": 6})
    long_talk(12)
    assert max(len(request["messages"]) for request in wire.requests) == 9


def test_compaction_counts_against_the_budget(bench, wire, long_talk):
    bench.configure(compaction={"local_trigger_chars": 1000}, limits={"max_total_tokens": 550})
    assert long_talk(9).pause == "budget"
    assert ["tools" in request for request in wire.requests] == [True, True, True, True, False]


def test_an_overflow_compacts_and_goes_on(bench, wire, repo):
    commit(repo, {"long.txt": "text " * 1000})
    wire.play(call("read_file", path="long.txt"), OVERFLOW, OVERFLOW, Reply(text="SUMMARY"), FIX, finish())
    assert bench.run(repo).verified
    assert size(wire.requests[3]) < size(wire.requests[2]) and size(wire.requests[4]) < size(wire.requests[1])


def test_a_first_prompt_that_cannot_fit_pauses_with_the_sizes(bench, wire, repo):
    wire.otherwise = OVERFLOW
    status = bench.run(repo)
    assert (status.pause, len(wire.requests)) == ("context", 1)
    assert "first prompt are" in status.reason


def test_a_persons_note_and_an_unread_result_are_never_summarised_away(bench, wire, repo):
    commit(repo, {"long.txt": "text " * 1000})
    bench.configure(compaction={"local_trigger_chars": 1000, "keep_recent_messages": 0})
    first, second = (call("read_file", path="long.txt", max_lines=number) for number in (1, 2))
    wire.play(finish("blocked"), Reply(first.calls, "a thought " * 1000), second, Reply(text="SUMMARY"), FIX, finish())
    bench.run(repo)
    assert bench.resume("Keep the signature.").verified
    summary, note, _, result = (message["content"] for message in wire.requests[4]["messages"][2:])
    assert summary.endswith("SUMMARY") and note.endswith("Keep the signature.") and result == "1\t" + "text " * 1000
