import pytest

from tests.support.repos import FIX, FIXED, forge_branches, git, make_repo
from tests.support.task import task_reply
from tests.support.team import Replies
from tests.support.wire import Hold, call, finish, last_text

pytestmark = pytest.mark.quick_check


def test_steer_and_pause_reach_the_agent_before_its_next_call(forge, wire, repo):
    read = call("read_file", path="calc.py")
    wire.play(first := Hold(read), second := Hold(FIX), finish())
    process, run_id = forge.begin_run(repo)
    first.wait()
    forge("steer", run_id, "Keep the signature.")
    first.released.set()
    second.wait()
    assert last_text(wire.requests[1]).endswith("Keep the signature.")
    forge("pause", run_id)
    second.released.set()
    assert "Paused by" in forge.finish(process, expect=3).stdout and len(wire.requests) == 2
    assert forge.json("resume", run_id)["verified"]


def test_one_plan_fans_out_to_a_branch_in_each_repository(forge, wire, repo, tmp_path):
    other = make_repo(tmp_path / "billing")
    wire.otherwise = task_reply
    assert "works on one repository" in forge("run", "Fix add", "--repo", repo, "--repo", other, expect=2).stderr
    output = forge("run", "Fix add", "--repo", repo, "--repo", other, "--workflow", "task", expect=3).stdout
    run_id = output.split()[2]
    assert "| First plan." in output and f"forge approve {run_id[:8]}" in output
    assert "this gate takes" in forge("choose", run_id, 1, expect=2).stderr
    status = forge.json("approve", run_id)
    assert status["verified"] and status["other_repositories"]["billing"]["verified"]
    for each in (repo, other):
        assert git(each, "show", f"{forge_branches(each)[0]}:calc.py") == FIXED.strip()
    assert "+    return a + b" in forge("diff", run_id, "--repo", "billing").stdout


def test_a_feature_runs_with_no_tracker_and_its_drafts_can_be_edited(forge, wire, repo):
    model = wire.otherwise = Replies()
    model.on("into epics", finish(items=[{"title": "Sums", "text": "Add."}]))
    model.on("into tasks", finish(items=[{"title": "Add", "text": "Do.", "epic": "E1"}]))
    run_id = forge.json("run", "Sums", "--repo", repo, "--workflow", "feature", expect=3)["run_id"]
    for _ in ("PRD", "spec"):
        forge("approve", run_id, expect=3)
    assert "there is no 'E9'" in forge("draft", run_id, "remove", "E9", expect=2).stderr
    assert "E1: All sums" in forge("draft", run_id, "update", "E1", "All", "sums", expect=3).stdout
    forge("approve", run_id, expect=3)
    assert forge.json("approve", run_id)["verified"] and len(forge_branches(repo)) == 1
