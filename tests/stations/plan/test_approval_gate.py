from datetime import UTC, datetime, timedelta

import pytest

from contracts.commands import parse_command
from runs.migration import preview_migration
from tests.support.repos import FIX, forge_branches
from tests.support.runs import define
from tests.support.task import task_reply
from tests.support.wire import finish, last_text
from workflows.kernel.decisions import advance

pytestmark = pytest.mark.quick_check

GATED = """
plan = { uses = "write_artifact", with = { kind = "plan", offer_options = true }, next = "gate" }
gate = { uses = "approval_gate", with = { artifact = "plan"%s }, on = { approved = "do", revise = "plan" } }
do = { uses = "implement", next = "end" }
"""


def test_the_task_workflow_from_a_vague_goal_to_a_branch(bench, wire, repo):
    wire.play(finish(questions=["Which function?"]))
    wire.otherwise = task_reply
    assert bench.run(repo, "task").waiting[0].text == "- Which function?\n"
    assert bench.command("approve").waiting[0].name == "questions"
    first = bench.command("revise", text="The add function.").waiting[0]
    assert "The add function." in last_text(wire.requests[1]) and first.text == "First plan.\n"

    asked = bench.command("ask", text="Why?").waiting[0]
    assert (asked.artifact, asked.text) == (first.artifact, "> Why?\n\nBecause of the tests.\n")
    second = bench.command("revise", text="Shorter.").waiting[0]
    assert bench.command("approve", artifact=first.artifact).status == "waiting"
    assert all(tool["function"]["name"] != "write_file" for request in wire.requests for tool in request["tools"])

    status = bench.command("approve", artifact=second.artifact)
    assert (status.verified, forge_branches(repo)) == (True, [status.branch])
    assert (status.decisions[-1].digest, status.decisions[-1].actor) == (second.artifact, "tester")
    assert all("Second plan." in request["messages"][1]["content"] for request in (wire.requests[5], wire.requests[-1]))


def test_an_option_is_chosen_by_number(bench, wire, repo):
    wire.play(finish(artifact="Cause.", options=["Patch it.", "Rewrite it."]), FIX, finish())
    assert "## Option 2\n\nRewrite it." in bench.run(repo, GATED % "").waiting[0].text
    assert [bench.command(name, option=3).status for name in ("approve", "choose", "retry")] == ["waiting"] * 3
    assert bench.command("choose", option=2).status == "completed"
    assert 'Chose option 2 of "plan"' in last_text(wire.requests[1])


def test_an_approval_sent_too_early_has_no_later_effect(bench, wire, repo):
    wire.play(finish(artifact="Plan."))
    bench.start(repo, GATED % "")
    assert bench.command("approve").status == "waiting"


def test_a_reminder_comes_once_and_a_deadline_pauses_and_never_approves(bench, wire, repo):
    wire.play(finish(artifact="Plan."))
    bench.run(repo, GATED % ", remind_after_ms = 3_600_000, deadline_ms = 86_400_000")
    state, kinds = bench.state, []
    for hours in (0.5, 2, 3, 25):
        state, recorded, _ = advance(state, None, datetime.now(UTC) + timedelta(hours=hours))
        kinds.append([event.body.kind for event in recorded])
    assert kinds == [[], ["gate_reminded"], [], ["step_blocked", "run_paused"]]
    assert (
        advance(state, parse_command({"id": "late", "name": "approve"}), state.at).events[0].body.kind
        == "command_refused"
    )
    assert (
        advance(state, parse_command({"id": "again", "name": "resume"}), state.at).state.steps["gate"].status
        == "running"
    )


def test_a_waiting_run_can_be_paused_and_comes_back_to_its_gate(bench, wire, repo):
    wire.play(finish(artifact="Plan."))
    bench.run(repo, GATED % "")
    statuses = [bench.command(name).status for name in ("pause", "approve", "resume", "cancel")]
    assert statuses == ["awaiting_intervention", "awaiting_intervention", "waiting", "cancelled"]


def test_a_question_that_finds_no_answer_leaves_the_gate_open(bench, wire, repo):
    wire.play(finish(artifact="Plan."), finish("blocked", "No idea."))
    bench.run(repo, GATED % "")
    assert "could not answer" in bench.command("ask", text="Why?").waiting[0].text


def test_a_migration_that_would_strand_the_run_is_refused(bench, wire, repo):
    wire.play(finish(artifact="Plan."))
    bench.run(repo, GATED % "")
    spec = """
    spec = { uses = "write_artifact", with = { kind = "spec" }, next = "plan" }
    sign = { uses = "approval_gate", with = { artifact = "spec" }, on = { approved = "do", revise = "spec" } }"""
    revision = define(spec + (GATED % "").replace('approved = "do"', 'approved = "sign"'))
    assert "'spec' may not have been written" in preview_migration(bench.state, revision).objection
