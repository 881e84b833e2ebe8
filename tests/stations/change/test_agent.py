import pytest

from tests.support.repos import FIX, FIXED
from tests.support.wire import Reply, call, finish, last_text

pytestmark = pytest.mark.quick_check

REVIEWED = """
implement = { uses = "implement", next = "review" }
review = { uses = "agent", with = { artifact = "review", self_correct = true }, next = "deliver" }
deliver = { uses = "deliver_branch", next = "end" }
"""
FINDING = {"path": "calc.py", "title": "No docstring", "detail": "Say what it adds."}


def test_findings_go_through_repair_and_are_reviewed_again(bench, wire, repo):
    documented = call("write_file", path="calc.py", content=f'"""Sums."""\n{FIXED}')
    wire.play(FIX, finish(), finish("findings", findings=[FINDING]), documented, finish(), finish(artifact="Good."))
    assert bench.run(repo, REVIEWED).verified
    assert "Say what it adds." in last_text(wire.requests[3]) and "Sums." in last_text(wire.requests[5])
    assert (bench.artifact("review"), len(wire.requests)) == ("Good.\n", 6)


def test_a_review_that_is_not_understood_is_never_a_pass(bench, wire, repo):
    wire.play(FIX, finish(), finish("findings"), Reply(text="LGTM", finish_reason="content_filter"))
    status = bench.run(repo, REVIEWED)
    assert (status.pause, status.verified, status.branch) == ("refused", False, None)


def test_a_reviewers_commands_run_in_a_copy_that_is_discarded(bench, wire, repo):
    wire.play(call("run_command", argv=["rm", "calc.py"]), finish(artifact="Seen."))
    bench.run(repo, 'a = { uses = "agent", with = { artifact = "notes" }, next = "end" }')
    assert (bench.results()[0], bench.state.facts.change) == ("[exit status 0]", None)


def test_the_release_decision_waits_for_publication_however_that_ended(bench, wire, repo):
    done = finish(artifact="Text.")
    wire.play(*[done] * 5, FIX, done, done, finish("error", "No packaging."), finish(artifact="Do not release"))
    status = bench.run(repo, "project-review")
    assert (status.status, status.branch, bench.state.steps["publication"].status) == ("completed", None, "failed")
    assert "did not produce it" in last_text(wire.requests[-1])


def test_an_implementer_that_is_sent_back_sees_the_findings(bench, wire, repo):
    loop = """
    implement = { uses = "implement", next = "review", max_visits = 3 }
    review = { uses = "agent", with = { artifact = "review" }, on = { findings = "implement" }, next = "end" }
    """
    wire.play(FIX, finish(summary="Used plus."), finish("findings", findings=[FINDING]), finish(), finish(), finish())
    assert bench.run(repo, loop).summary == "Used plus."
    assert "Say what it adds." in last_text(wire.requests[3])
