import asyncio
from datetime import timedelta

import pytest

from adapters.git import source
from contracts.commands import Retry
from tests.support.repos import FIX
from tests.support.task import task_reply
from tests.support.wire import Hold, call, finish

pytestmark = pytest.mark.quick_check

FORK = """
fork = { uses = "has_change", next = ["stuck", "busy"] }
stuck = { uses = "agent", with = { artifact = "notes" }, next = "end", fan_out = { group = "all", max_parallel = 2 } }
busy = { uses = "implement", next = "end" }
"""
GATED = """
plan = { uses = "write_artifact", with = { kind = "plan" }, next = "gate" }
do = { uses = "implement", next = "end" }
[steps.gate]
uses = "approval_gate"
with = { artifact = "plan", deadline_ms = 3_600_000 }
on = { approved = "do", revise = "plan" }
"""


def test_an_agent_at_work_during_a_retry_is_held_to_the_renewed_budget(bench, wire, repo):
    dollar_a_call = {"wire": {"input": 10_000, "output": 0}}
    bench.configure(provider={"prices": dollar_a_call}, limits={"max_cost_usd": 5, "max_agent_turns": 30})
    bench.start(repo, FORK, others={"other": bench.wait(source.inspect(str(repo), None)).repository})
    bench.step()
    wire.play(finish("blocked"))
    stuck, busy = sorted(bench.workflow.jobs, key=lambda job: job.step, reverse=True)
    bench.wait(bench.workflow.run(stuck))
    bench.next_job()
    looks = (call("search", pattern=f"word{number}") for number in range(100))
    wire.play(next(looks), hold := Hold(next(looks)))
    wire.otherwise = lambda request: next(looks)

    async def retry_meanwhile():
        working = asyncio.create_task(bench.workflow.run(busy))
        await asyncio.to_thread(hold.wait)
        bench.workflow.signal(Retry(id="retry", step="stuck"))
        await bench.workflow.work(stop=lambda job: True)
        hold.released.set()
        await working

    bench.wait(retry_meanwhile())
    assert "The run has used $5.0000" in busy.result.result().pause.message
    assert len(wire.requests) == 2 + 5


@pytest.mark.parametrize("how", ["a pause", "its deadline"])
def test_a_note_given_at_a_paused_gate_reaches_the_next_agent(bench, wire, repo, how, monkeypatch):
    wire.otherwise = task_reply
    bench.run(repo, GATED)
    if how == "a pause":
        bench.command("pause")
    else:
        later = bench.workflow.now() + timedelta(hours=2)
        monkeypatch.setattr(bench.workflow, "now", lambda: later)
        bench.wait(bench.workflow.fire_timers())
        assert bench.drive().pause == "deadline"
    assert bench.command("resume", text="Keep the docstring.").status == "waiting"
    wire.play(FIX, finish())
    assert bench.command("approve").status == "completed"
    assert str(wire.requests[-1]).count("Keep the docstring.") == 1


def test_a_note_for_a_paused_agent_reaches_that_agent_alone(bench, wire, repo):
    wire.play(finish("blocked"), finish(artifact="A plan."), FIX, finish())
    bench.run(repo, GATED)
    bench.command("resume", text="Plan it briefly.")
    bench.command("approve")
    assert ["Plan it briefly." in str(request) for request in wire.requests] == [False, True, False, False]


def test_a_note_given_before_a_step_that_needs_no_agent_reaches_a_later_one(bench, wire, repo):
    wire.play(FIX, finish(), finish(artifact="Fine."))
    bench.start(
        repo,
        """
        do = { uses = "implement", next = "verify" }
        verify = { uses = "verify", next = "review" }
        review = { uses = "agent", with = { artifact = "review" }, next = "end" }
        """,
    )
    bench.step()
    assert bench.command("pause").pause == "paused"
    assert bench.command("resume", text="Look at the docs too.").status == "completed"
    assert "Look at the docs too." in str(wire.requests[-1])
