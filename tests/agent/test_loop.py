import asyncio
import json

import pytest

from agent import model_caller
from contracts.errors import Superseded
from contracts.ports.workspace import UNCHANGED
from tests.support.bench import IMPLEMENT_ONLY
from tests.support.repos import FIX, FIXED, commit, forge_branches, git, write_files
from tests.support.wire import Hold, Reply, call, error, finish, last_text
from views.transcript import in_brief, is_readable

pytestmark = pytest.mark.quick_check

READ = call("read_file", path="calc.py")


def test_several_calls_in_one_reply_are_answered_in_order(bench, wire, repo):
    wire.play(Reply([*FIX.calls, *READ.calls, *finish().calls]))
    assert bench.run(repo).verified
    assert bench.results() == ["Wrote 32 bytes to calc.py.", "1\tdef add(a, b):\n2\t    return a + b\n", "Finished."]


def test_the_journal_names_the_tree_from_the_start_and_after_each_edit(bench, wire, repo):
    wire.play(READ, FIX, finish())
    bench.run(repo)
    start, edit, verified = (message for message in bench.messages() if getattr(message, "snapshot", None))
    assert (start.role, start.text, start.snapshot) == ("note", "", UNCHANGED)
    assert (edit.role, edit.snapshot) == ("tool", bench.state.facts.snapshot)
    assert (verified.role, verified.snapshot) == ("note", edit.snapshot)
    assert start.base == edit.base == verified.base == git(repo, "rev-parse", "HEAD").strip()
    assert in_brief(start) == [] and not is_readable(start)


def test_finish_does_not_hide_a_failed_call_beside_it(bench, wire, repo):
    wire.play(Reply([("edit_file", {"path": "calc.py", "old": "zzz", "new": ""}), *finish().calls]), FIX, finish())
    assert bench.run(repo).verified
    assert "Not finished" in bench.results()[1]


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        (call("teleport"), "'teleport' is not a tool"),
        (Reply([("read_file", "{not json")]), "not valid JSON"),
        (Reply([("write_file", r'{"path": "a", "content": "\ud800"}')]), "not valid JSON"),
        (call("read_file", file="calc.py"), "path: Field required"),
        (call("finish", status="great"), "status: Input should be"),
        (call("write_file", path="calc.py/inside", content=""), "write_file failed"),
    ],
)
def test_a_bad_call_is_an_error_that_the_model_reads(bench, wire, repo, reply, answer):
    wire.play(reply, FIX, finish())
    assert bench.run(repo, IMPLEMENT_ONLY).status == "completed"
    assert answer in last_text(wire.requests[1])


@pytest.mark.parametrize(
    ("settings", "workflow", "objection"),
    [
        ({"agents": {"implementer": {"tools": ["read_file"]}}}, IMPLEMENT_ONLY, "not granted to the role"),
        ({"capabilities": ["read"]}, IMPLEMENT_ONLY, "the operator has not allowed"),
        (
            {},
            'a = { uses = "agent", role = "implementer", with = { artifact = "x" }, next = "end" }',
            "this step does not have",
        ),
    ],
)
def test_a_call_needs_the_grant_the_ceiling_and_the_node(bench, wire, repo, settings, workflow, objection):
    bench.configure(**settings)
    wire.play(FIX, finish(), finish())
    bench.run(repo, workflow)
    assert objection in bench.results()[0]
    assert "write_file" not in [tool["function"]["name"] for tool in wire.requests[0]["tools"]]
    assert bench.state.facts.snapshot is None


def test_finishing_without_a_change_gets_one_nudge_and_no_branch(bench, wire, repo):
    wire.play(finish(), finish(summary="It already works."))
    status = bench.run(repo)
    assert "have not changed any file" in last_text(wire.requests[1])
    assert (status.status, status.reason, forge_branches(repo)) == ("completed", "No change: It already works.", [])


def test_a_reply_cut_off_runs_no_tool_but_counts(bench, wire, repo):
    wire.play(*[Reply(FIX.calls, finish_reason="length")] * 3)
    status = bench.run(repo)
    assert (status.pause, status.usage.total, bench.results()) == ("stuck", 330, [])
    assert "cut off" in last_text(wire.requests[1]) and "max_output_tokens" in status.reason


def test_schema_replies_are_generated_from_the_grants_and_unwrapped_with_care(bench, wire, repo):
    bench.configure(provider={"replies": "schema"}, agents={"implementer": {"tools": ["write_file"]}})
    write = json.dumps({"call": {"tool": "write_file", "arguments": {"path": "calc.py", "content": f"{FIXED}# ```\n"}}})
    done = json.dumps({"call": {"tool": "finish", "arguments": {"status": "completed", "summary": None}}})
    wire.play(Reply(text="Sure!"), Reply(text=f"```json\n{write}\n```"), Reply(text=done))
    assert bench.run(repo).verified
    assert git(repo, "show", "forge/test:calc.py") == f"{FIXED}# ```"
    choices = wire.requests[0]["response_format"]["json_schema"]["schema"]["properties"]["call"]["anyOf"]
    assert [choice["properties"]["tool"]["enum"] for choice in choices] == [["write_file"], ["finish"]]
    assert "tools" not in wire.requests[0] and "required format" in last_text(wire.requests[1])
    assert {message["role"] for message in wire.requests[2]["messages"]} == {"system", "user", "assistant"}


def test_small_model_settings_offer_only_existing_paths_and_end_on_passing_checks(bench, wire, repo):
    role = {"tools": ["write_file"], "create_files": False, "until": "checks_pass"}
    bench.configure(agents={"implementer": role}, workspace={"frozen_paths": ["test_*"]})
    bench.configure(checks=None)  # the repository's own tests, whose output the model reads
    wire.play(call("write_file", path="calc.py", content="def add(a, b): return 0"), FIX)
    assert bench.run(repo).verified
    (tool,) = wire.requests[0]["tools"]
    assert tool["function"]["parameters"]["properties"]["path"]["enum"] == ["calc.py"]
    assert "-1 != 5" in last_text(wire.requests[0]) and last_text(wire.requests[0]).endswith("Fix add")
    assert "0 != 5" in last_text(wire.requests[1])


def test_one_retry_layer_honours_the_providers_delay(bench, wire, repo, monkeypatch):
    waits = []

    async def record(seconds):
        waits.append(seconds)

    monkeypatch.setattr(model_caller, "sleep", record)
    wire.play(error(529), error(429, headers={"Retry-After": "7"}), FIX, *[error(500)] * 7)
    assert bench.run(repo).pause == "provider"
    assert waits == [1, 7, *model_caller.BACKOFF_SECONDS]


def test_rerunning_tests_after_real_edits_is_not_a_loop(bench, wire, repo):
    for number in range(7):
        wire.play(call("write_file", path="calc.py", content=f"{FIXED}# {number}\n"), READ)
    wire.play(finish())
    assert bench.run(repo).verified
    assert len(bench.messages("user")) == 1


@pytest.mark.parametrize(
    ("settings", "replies", "kind", "remedy"),
    [
        ({}, [finish("blocked", "Which rounding?")], "blocked", {}),
        ({}, [finish("error", "I give up.")], "failed", {}),
        ({}, [Reply(text="No.", finish_reason="content_filter")], "refused", {}),
        ({}, [Reply(finish_reason="brand_new")], "refused", {}),
        ({}, [READ] * 5, "stuck", {}),
        ({}, [call("write_file", path="x", content=text) for text in "abababababa"[:10]], "stuck", {}),
        ({}, [error(401)], "provider", {}),
        ({"limits": {"max_agent_turns": 2}}, [READ] * 2, "budget", {}),
        ({"limits": {"max_total_tokens": 200}}, [READ] * 2, "budget", {"limits": {"max_total_tokens": 999}}),
        ({"limits": {"workflow_timeout_ms": 1}}, [], "budget", {"limits": {"workflow_timeout_ms": None}}),
        (
            {"limits": {"max_cost_usd": 0.1}, "provider": {"prices": {"wire": {"input": 1000, "output": 1}}}},
            [READ],
            "budget",
            {"limits": {"max_cost_usd": 5}},
        ),
    ],
)
@pytest.mark.parametrize("note", [None, "Round half up."])
def test_every_pause_can_be_resumed_to_completion(bench, wire, repo, settings, replies, kind, remedy, note):
    bench.configure(**settings)
    wire.play(*replies)
    status = bench.run(repo)
    assert (status.status, status.pause, len(wire.requests)) == ("awaiting_intervention", kind, len(replies))
    bench.configure(**remedy)
    wire.play(FIX, finish())
    assert bench.resume(note).verified
    assert not note or note in str(wire.requests[-1])


def test_circling_is_nudged_before_it_pauses(bench, wire, repo):
    wire.play(READ, READ, READ, FIX, finish())
    assert bench.run(repo).verified
    assert "same call on the same files" in last_text(wire.requests[3])


def test_usage_cache_hits_and_cost_show_per_step(bench, wire, repo):
    bench.configure(provider={"prices": {"wire": {"input": 10, "output": 100, "cache_read": 1}}})
    wire.play(FIX, Reply(finish().calls, cached_tokens=80))
    usage = bench.run(repo).steps[0].usage
    assert (usage.total, usage.cache_read_tokens, usage.cache_hit_rate) == (140, 80, 0.4)
    assert usage.cost_usd == pytest.approx((120 * 10 + 20 * 100 + 80 * 1) / 1e6)


def test_a_worker_that_wakes_after_its_successor_began_records_nothing(bench, wire, repo):
    wire.play(hold := Hold(call("write_file", path="too-late", content="")), FIX, finish())
    bench.start(repo)

    async def overlap():
        frozen = asyncio.create_task(bench.attempt("implement"))
        await asyncio.to_thread(hold.wait)
        await bench.attempt("implement")
        hold.released.set()
        await frozen

    with pytest.raises(Superseded):
        bench.wait(overlap())
    assert bench.drive().verified
    assert "too-late" not in str(bench.messages())


def test_guidance_and_skills_reach_the_model_when_they_apply(bench, wire, repo, tmp_path):
    skill = "---\nname: x\ndescription: {}\n---\nBODY"
    commit(
        repo,
        {
            "AGENTS.md": "ROOT RULE",
            "web/AGENTS.md": "NESTED RULE",
            "web/a.js": "1",
            ".agents/skills/release/SKILL.md": skill.format("Ours"),
        },
    )
    write_files(
        tmp_path / "skills", {"release/SKILL.md": skill.format("Overridden"), "sql/SKILL.md": skill.format("Queries")}
    )
    bench.configure(workspace={"skills_path": str(tmp_path / "skills")})
    reads = [call("read_file", path=path) for path in ("web/a.js", "web/a.js", "/skills/sql/SKILL.md")]
    wire.play(*reads, call("write_file", path="/skills/sql/SKILL.md", content=""), FIX, finish())
    bench.run(repo, IMPLEMENT_ONLY)
    opening, (first, second, read, write, *_) = last_text(wire.requests[0]), bench.results()
    assert all(text in opening for text in ("ROOT RULE", "Ours", "Queries"))
    assert not any(text in opening for text in ("NESTED RULE", "Overridden"))
    assert ("NESTED RULE" in first, "NESTED RULE" in second, read.endswith("BODY"), write[:5]) == (
        True,
        False,
        True,
        "Error",
    )
