import json
import os
import pty
import subprocess
import uuid

from tests.support.cli import COMMAND, Forge
from tests.support.common import KEY, wait_until
from tests.support.repos import FIX, FIXED, forge_branches, git, make_repo
from tests.support.task import task_reply
from tests.support.wire import Hold, Wire, call, error, finish


def test_one_command_takes_a_goal_to_a_verified_branch(forge, wire, repo):
    wire.play(
        call("run_command", argv=["python3", "-c", "import os; print(os.environ)"]),
        FIX,
        finish(summary="Add, \x1b[2J not subtract."),
    )
    output = forge("run", f"Fix [bold]add; my key is {KEY}", cwd=repo).stdout
    run_id = str(uuid.UUID(output.splitlines()[0].removeprefix("Run created: ")))
    (branch,) = forge_branches(repo)
    assert all(
        words in output for words in ("Temporal Web UI: http://127.0.0.1", "write_file calc.py", "330 tokens", branch)
    )
    assert git(repo, "show", f"{branch}:calc.py") == FIXED.strip()

    status = forge.json("status", run_id[:8])
    assert (status["status"], status["verified"], status["branch"], status["usage"]["calls"]) == (
        "completed",
        True,
        branch,
        3,
    )
    assert "Fix [bold]add; my key is [secret]" in forge("list").stdout
    assert {"run_started", "attempt", "effect", "run_ended"} <= {
        entry["kind"] for entry in forge.json("timeline", f"forge-{run_id}")
    }
    assert "+    return a + b" in forge("diff", run_id).stdout
    assert "Ran 1 test" in forge("artifact", run_id, "check-1").stdout
    transcript = forge("transcript", run_id, "implement").stdout
    assert "reply-2" in transcript and "\x1b" not in transcript + git(repo, "log", "-1", branch)
    assert "already ended as completed" in forge("resume", run_id, expect=2).stderr
    files = [path for path in forge.home.rglob("*") if path.is_file()]
    assert not [path for path in files if KEY.encode() in path.read_bytes()]


def test_two_runs_with_different_settings_share_a_home(forge, own_home, wire, repo, tmp_path):
    other_wire, other_repo = Wire(), make_repo(tmp_path / "other/repo")
    other = Forge(own_home, tmp_path / "other", other_wire)
    other.configure(provider={"default_model": "second"}, git={"branch": "forge/second"})
    holds = Hold(FIX), Hold(FIX)
    for server, hold in zip((wire, other_wire), holds, strict=True):
        server.play(hold, finish())
    try:
        runs = forge.start("run", "Fix add", "--repo", repo), other.start("run", "Fix add", "--repo", other_repo)
        for hold in holds:
            hold.wait()
        for hold in holds:
            hold.released.set()
        addresses = {forge.finish(run).stdout.splitlines()[1].split("/namespaces")[0] for run in runs}
    finally:
        other.close()
        other_wire.close()
    assert [request["model"] for request in wire.requests + other_wire.requests] == ["wire", "wire", "second", "second"]
    assert (len(addresses), len(forge_branches(repo)), forge_branches(other_repo)) == (1, 1, ["forge/second"])
    assert "Stopped Temporal" in forge("down").stdout and "was not running" in forge("down").stdout


def test_without_checks_a_branch_is_marked_unverified(forge, wire, tmp_path):
    repo = make_repo(tmp_path / "notes", {"README.md": "notes"})
    wire.play(FIX, finish())
    status = forge.json("run", "Add a calculator", "--repo", repo, "--no-checks")
    assert (status["verified"], [status["branch"]]) == (False, forge_branches(repo))


def test_a_detached_run_finishes_by_itself(forge, wire, repo):
    wire.play(hold := Hold(FIX), finish())
    run_id = forge.json("run", "Fix add", "--repo", repo, "--detach")["run_id"]
    hold.released.set()
    wait_until(lambda: forge_branches(repo))
    wait_until(lambda: not (forge.home / "workers" / f"{run_id}.pid").exists())
    assert forge.json("status", run_id)["status"] == "completed"


def test_cancel_stops_the_model_call_and_keeps_the_work(forge, wire, repo):
    wire.play(FIX, hold := Hold())
    process, run_id = forge.begin_run(repo)
    hold.wait()
    assert "not paused" in forge("resume", run_id, "--note", "hurry", expect=2).stderr
    assert forge.json("cancel", run_id)["status"] == "cancelled"
    forge.finish(process, expect=1)
    assert "a + b" in forge("diff", run_id).stdout and not forge_branches(repo)


def test_a_bad_key_pauses_and_a_good_one_resumes_from_any_directory(forge, wire, repo):
    wire.play(error(401, "Incorrect key"), FIX, finish())
    status = forge.json("run", "Fix add", "--repo", repo, expect=3)
    assert "MODEL_KEY" in status["reason"]
    assert forge.json("resume", status["run_id"], cwd=repo, MODEL_KEY="sk-the-right-one", FORGE_SETTINGS=None)[
        "verified"
    ]
    assert wire.headers[-1]["authorization"] == "Bearer sk-the-right-one"


def test_at_a_terminal_gates_and_pauses_ask_there(forge, wire, repo):
    wire.play(finish(), task_reply, task_reply, finish("blocked", "Which operator?"), FIX)
    wire.otherwise = task_reply
    controller, terminal = pty.openpty()
    os.write(controller, b"? Why?\napprove\nUse plus.\n")
    argv = [*COMMAND, "run", "Fix add", "--repo", repo, "--workflow", "task"]
    with subprocess.Popen(argv, env=forge.env, stdin=terminal, stdout=terminal, stderr=terminal) as process:
        os.close(terminal)
        screen = subprocess.run(["cat"], stdin=controller, capture_output=True, text=True).stdout
    os.close(controller)
    assert process.returncode == 0, screen
    assert all(words in screen for words in ("First plan.", "Because of the tests.", "Which operator?"))
    assert "Use plus." in json.dumps(wire.requests[4])
