from itertools import count

import pytest

from tests.support.bench import IMPLEMENT_ONLY
from tests.support.repos import FIX, commit
from tests.support.wire import Reply, call, error, finish

OVERFLOW = error(400, "too many tokens", code="context_length_exceeded")


def size(request):
    return len(str(request["messages"]))


@pytest.fixture
def long_talk(bench, wire, repo):
    commit(repo, {"long.txt": "a line of text\n" * 200})

    def run(turns, summary="SUMMARY"):
        numbers = count(1)

        def reply(request):
            if "tools" not in request:
                return Reply(text=summary)
            number = next(numbers)
            return call("read_file", path="long.txt", start_line=number, max_lines=50) if number <= turns else finish()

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
    reads = [call("read_file", path="long.txt", max_lines=number) for number in (1, 2)]
    wire.play(finish("blocked"), *reads, Reply(text="SUMMARY"), FIX, Reply(text="SUMMARY"), finish())
    bench.run(repo)
    assert bench.resume("Keep the signature.").verified
    summary, note, _, result = (message["content"] for message in wire.requests[4]["messages"][2:])
    assert summary.endswith("SUMMARY") and note.endswith("Keep the signature.") and result == "text " * 1000
