import threading
from itertools import count, pairwise

import pytest

from adapters.programs.temporal import EmbeddedTemporal
from tests.support.repos import FIX, commit, forge_branches
from tests.support.wire import Reply, call, finish, last_text

pytestmark = pytest.mark.quick_check


def test_500_turns_with_compaction_leave_a_small_history_and_stable_prefixes(forge, wire, repo, runner):
    commit(repo, {"long.txt": ("x" * 79 + "\n") * 600})
    forge.configure(limits={"max_agent_turns": 500}, compaction={"local_trigger_chars": 100_000})
    turns = count(1)

    def reply(request):
        if "tools" not in request:
            return Reply(text="I have been reading long.txt.")
        turn = next(turns)
        return {499: FIX, 500: finish()}.get(turn) or call("read_file", path="long.txt", start_line=turn, max_lines=50)

    wire.otherwise = reply
    status = forge.json("run", "Fix add", "--repo", repo)
    compactions = sum("tools" not in request for request in wire.requests)
    assert status["verified"] and compactions > 0 and len(wire.requests) == 500 + compactions
    elisions = 0
    for previous, request in pairwise(wire.requests):
        if "tools" in previous and "tools" in request:
            elisions += request | {"messages": request["messages"][: len(previous["messages"])]} != previous
    assert compactions < elisions == forge("transcript", status["run_id"]).stdout.count(" | elision\n") < 40
    client, _ = runner.run(EmbeddedTemporal(forge.home).connect())
    history = runner.run(client.get_workflow_handle(status["workflow_id"]).fetch_history())
    size = sum(event.ByteSize() for event in history.events)
    print(f"500 turns, {compactions} compactions: {size:,} bytes in {len(history.events)} events of Temporal history")
    assert size < 200_000


def test_the_two_reviews_overlap_and_neither_sees_the_others_conversation(forge, wire, repo):
    both_asking = threading.Barrier(2, timeout=60)
    marks = {"review the architecture": "ARCHITECT", "review the tests": "TESTER"}

    def mark_of(request):
        return next((mark for words, mark in marks.items() if words in request["messages"][0]["content"]), None)

    def reply(request):
        mark, first_turn = mark_of(request), len(request["messages"]) == 2
        if mark and first_turn:
            both_asking.wait()
            return call("search", pattern=f"{mark}-PRIVATE")
        if first_turn and "Carry out the plan" in last_text(request):
            return FIX
        return finish(artifact=f"{mark or 'OTHER'}-REPORT")

    wire.otherwise = reply
    status = forge.json("run", "Review the calculator", "--repo", repo, "--workflow", "project-review")
    assert (status["verified"], status["branch"], forge_branches(repo)) == (True, None, [])
    for request in wire.requests:
        assert all(f"{mark}-PRIVATE" not in str(request) for mark in marks.values() if mark != mark_of(request))
    plan = next(last_text(request) for request in wire.requests if 'document "plan"' in last_text(request))
    assert "ARCHITECT-REPORT" in plan and "TESTER-REPORT" in plan
    assert forge("artifact", status["run_id"], "test-review").stdout == "TESTER-REPORT\n"
