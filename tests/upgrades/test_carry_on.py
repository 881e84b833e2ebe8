"""Runs that the released code began, in its own processes, are carried to their end by this code."""

import compileall
import json
import re
import signal
import sys
from pathlib import Path

import httpx
import pytest

from tests.support.cli import Forge
from tests.support.common import ROOT, missing
from tests.support.desk import SECRET, connect
from tests.support.release import RELEASE, unpack_release
from tests.support.repos import CALCULATOR, FIX, FIXED, GREP_CHECK, forge_branches, git, make_repo
from tests.support.stories import start_up, until
from tests.support.wire import Hold, call, finish

PAUSED = 3  # the exit status of a command whose run needs a person
TOKEN = "the-token-of-the-operator"
EDITS = [call("write_file", path="notes.txt", content="kept\n"), FIX, finish()]

# Runs the `forge` that is in a folder, and on exit lists the file of every module that it imported.
LAUNCHER = """
import atexit, json, os, pathlib, runpy, sys

source = pathlib.Path(sys.argv.pop(1))

@atexit.register
def list_modules():
    files = {name: vars(module).get("__file__") for name, module in list(sys.modules.items()) if module}
    (source / f"imported-{os.getpid()}.json").write_text(json.dumps(files))

runpy.run_path(str(source / "forge" / "__main__.py"), run_name="__main__")
"""


class Model:
    """Chooses each reply by the tools on offer, because two releases may word their prompts differently."""

    def __init__(self, **holds):
        self.holds = holds  # by goal, for the implementer's second call
        self.calls = []  # (goal, kind of work, turn)

    def __call__(self, request):
        goal = re.search(r"Goal-(\w+)", json.dumps(request["messages"]))[1]
        turn = sum(message["role"] == "assistant" for message in request["messages"])
        tools = {tool["function"]["name"]: tool["function"]["parameters"] for tool in request["tools"]}
        if "write_file" not in tools:
            self.calls.append((goal, "read", turn))
            return finish(artifact="The plan.") if "artifact" in tools["finish"]["properties"] else finish()
        self.calls.append((goal, "edit", turn))
        if turn == 1 and goal in self.holds:
            return self.holds.pop(goal)
        return EDITS[turn]


@pytest.fixture
def source(tmp_path):
    folder = tmp_path / "released"
    if not unpack_release(folder):
        missing(f"the commit {RELEASE}")
    compileall.compile_dir(folder, quiet=1, rx=re.compile(r"/released/(tests|benchmarks)/"))
    return folder


@pytest.fixture
def released(source, forge, own_home, wire):
    """The released `forge`, with the home, the settings file and the environment of the current one."""
    released = Forge(own_home, forge.folder, wire, (sys.executable, "-P", "-c", LAUNCHER, str(source)))
    released.env = forge.env
    yield released
    released.close()


def modules_imported(source):
    """Forge's own modules in the released processes: those from `source`, and those from anywhere else."""
    packages = {path.stem for folder in (source, ROOT) for path in folder.iterdir()}
    own = set()
    foreign = set()
    for listing in source.glob("imported-*.json"):
        for name, file in json.loads(listing.read_text()).items():
            if file and name.partition(".")[0] in packages:
                (own if Path(file).is_relative_to(source) else foreign).add(name)
    return own, foreign


def test_runs_that_the_release_left_go_on_and_repeat_no_answered_call(source, released, forge, wire, github, tmp_path):
    pausing = Hold(FIX)
    dying = Hold()
    model = wire.otherwise = Model(paused=pausing, killed=dying)
    shop = github.repository("shop", CALCULATOR)
    forge.env["FORGE_OPERATOR_TOKEN"] = TOKEN
    forge.configure(
        checks={"commands": [GREP_CHECK]},
        connections={"work": connect(github, "work", forge.env)},
        projects={"shop": {"tracker": "work", "repositories": [shop], "poll_seconds": 0}},
    )
    released.table = forge.table
    repos = {goal: make_repo(tmp_path / goal) for goal in ("finished", "gated", "paused", "killed")}

    def begin(goal, *options):
        process = released.start("run", f"Goal-{goal}", "--repo", repos[goal], *options)
        line = process.stdout.readline()
        assert line.startswith("Run created: "), line + process.stderr.read()
        return process, line.split()[-1]

    # The release leaves a run in each state.
    server, gateway = start_up(released)
    github.send_webhooks(None, f"{gateway}/api/v1/webhooks/work", SECRET)
    ticket = github.open(shop, "Goal-ticket", labels=["forge:managed"])

    process, finished = begin("finished")
    released.finish(process)

    process, gated = begin("gated", "--workflow", "task")
    released.finish(process, expect=PAUSED)

    until(lambda: github.said(ticket, "The plan."))
    github.say(ticket, "/forge approve")

    process, paused = begin("paused")
    pausing.wait()
    with httpx.Client(headers={"Authorization": f"Bearer {TOKEN}"}, timeout=60, trust_env=False) as http:
        http.post(f"{gateway}/api/v1/runs/{paused}/commands", json={"name": "pause"}).raise_for_status()
    pausing.released.set()
    released.finish(process, expect=PAUSED)

    process, killed = begin("killed")
    dying.wait()
    released.kill(process)

    until(lambda: "forge:ci-pending" in github.labels(ticket) and github.said(ticket, "Waiting for CI"))
    server.send_signal(signal.SIGTERM)
    server.communicate(timeout=200)

    own, foreign = modules_imported(source)
    assert {"worker", "workflows.ticket", "agent.loop", "forge.gateway.api"} <= own
    assert foreign == set()
    assert {run["title"]: run["status"] for run in forge.json("list")} == {
        "Goal-finished": "completed",
        "Goal-gated": "waiting",
        "Goal-paused": "awaiting_intervention",
        "Goal-killed": "running",
        "Goal-ticket": "waiting",
    }

    # This code carries each on.
    model.calls.clear()
    github._hooks.clear()  # the released gateway has gone
    github.send_webhooks(None, f"{start_up(forge)[1]}/api/v1/webhooks/work", SECRET)
    (pull,) = github.pulls(shop)
    head = github.head(shop, pull.branch)
    github.report(shop, head, "ci", "success")

    for command, run_id in (("status", finished), ("approve", gated), ("resume", paused), ("resume", killed)):
        status = forge.json(command, run_id)
        assert (status["status"], status["verified"]) == ("completed", True)
    for repo in repos.values():
        (branch,) = forge_branches(repo)
        assert git(repo, "show", f"{branch}:calc.py") == FIXED.strip()
        assert git(repo, "show", f"{branch}:notes.txt") == "kept"

    until(lambda: "forge:review-pending" in github.labels(ticket))
    assert (github.pulls(shop), github.head(shop, pull.branch)) == ([pull], head)
    github.merge(pull.key)
    until(lambda: github.labels(ticket) == ["forge:managed"])
    until(lambda: forge.json("status", ticket)["status"] == "completed")
    assert len(github.said(ticket, "The plan.")) == 1

    # Of the calls that the release made, only the one in flight at the kill is made again.
    assert [each for each in model.calls if each[0] != "gated"] == [
        ("paused", "edit", 2),
        ("killed", "edit", 1),
        ("killed", "edit", 2),
    ]
    assert model.calls[:3] == [("gated", "edit", turn) for turn in range(3)]
    calls_by_step = {step["name"]: step["usage"]["calls"] for step in forge.json("status", gated)["steps"]}
    assert (calls_by_step["triage"], calls_by_step["plan"]) == (1, 1)
