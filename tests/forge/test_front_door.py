"""Runs driven with only the real `temporal` CLI and a running `forge worker`."""

import json
import signal
import subprocess

import pytest

from adapters.programs.installer import TEMPORAL, find_program
from tests.support.common import ROOT, wait_until
from tests.support.repos import forge_branches
from tests.support.task import task_reply

pytestmark = pytest.mark.quick_check

REVISION_1 = """
version = 1
name = "careful"
revision = 1
entry = "plan"
[steps]
plan = { uses = "write_artifact", with = { kind = "plan" }, next = "approve" }
approve = { uses = "approval_gate", with = { artifact = "plan" }, on = { approved = "work", revise = "plan" } }
work = { include = "change", next = "end" }
"""
REVISION_2 = (
    REVISION_1.replace("revision = 1", "revision = 2")
    .replace('"approve"', '"sign-off"')
    .replace("\napprove =", "\nsign-off =")
    .replace('"change"', '"build"')
)


class Door:
    def __init__(self, forge, repo, program):
        self.forge, self.repo, self.program = forge, repo, program
        self.open()

    def open(self):
        self.worker = self.forge.start("up", "--port", 0)
        assert "task queue 'forge'" in self.worker.stdout.readline()
        address = self.worker.stdout.readline().strip().rpartition("=")[2]
        self.env = {
            "TEMPORAL_ADDRESS": address,
            "HOME": str(self.forge.folder),
            "PATH": f"{self.program.parent}:{self.forge.env['PATH']}",
        }

    def close(self):
        self.worker.send_signal(signal.SIGTERM)
        self.forge.finish(self.worker, expect=130)

    def __call__(self, verb, name, *arguments):
        argv = [self.program, "workflow", verb, "--workflow-id", name, *arguments]
        return subprocess.run(argv, env=self.env, capture_output=True, text=True, timeout=100)

    def start(self, name, **given):
        text = json.dumps({"goal": "Fix add", "repo": str(self.repo), **given})
        assert self("start", name, "--type", "ForgeTicket", "--task-queue", "forge", "--input", text).returncode == 0

    def until(self, name, status):
        def reached():
            answer = self("query", name, "--type", "status", "--output", "json")
            found = json.loads(answer.stdout)["queryResult"][0] if answer.returncode == 0 else {}
            return found.get("status") == status and found

        return wait_until(reached)

    def result(self, name):
        return json.loads(self("result", name, "--output", "json").stdout)


@pytest.fixture
def door(forge, own_home, wire, repo, runner, tmp_path):
    forge.configure(local_roots=[str(tmp_path)])
    wire.otherwise = task_reply
    door = Door(forge, repo, runner.run(find_program(TEMPORAL)))
    yield door
    door.close()


def test_the_example_script_starts_revises_approves_and_gets_the_result(door, forge, repo):
    script = subprocess.run(
        [ROOT / "examples/temporal-cli.sh", repo], env=door.env, capture_output=True, text=True, timeout=200
    )
    assert script.returncode == 0, script.stdout + script.stderr
    assert forge_branches(repo)[0] in script.stdout
    assert forge("artifact", "fix-42", "plan").stdout == "Second plan.\n"
    assert "by team-lead (self-declared)" in forge("timeline", "fix-42").stdout
    query = ["--query", "ForgeStatus = 'completed' AND ForgeDefinition = 'task'"]
    wait_until(
        lambda: (
            b"fix-42"
            in subprocess.run([door.program, "workflow", "list", *query], env=door.env, capture_output=True).stdout
        )
    )


def test_a_parked_run_keeps_its_revision_unless_it_is_migrated(door, forge, tmp_path):
    file = tmp_path / "careful.toml"
    file.write_text(REVISION_1)
    forge("workflow", "publish", file, "--reason", "First.")
    for name in ("stays", "moves"):
        door.start(name, workflow="careful")
        door.until(name, "waiting")
    file.write_text(REVISION_2)
    assert forge.json("workflow", "diff", "careful@1", file)["kind"] == "breaking"
    assert all("[resume]" in each["objection"] for each in forge.json("workflow", "simulate-migration", file))
    file.write_text(REVISION_2 + '[resume]\napprove = "sign-off"\n')
    forge("workflow", "publish", file, "--reason", "Add a review.")
    forge("workflow", "activate", "careful@2")
    assert [each["moves"] for each in forge.json("workflow", "simulate-migration", "careful")] == [
        {"approve": "sign-off"}
    ] * 2
    door.close()
    forge("workflow", "migrate", "careful@2", "moves", "--reason", "It needs the review.")
    door.open()
    for name, revision in (("stays", 1), ("moves", 2)):
        door("signal", name, "--name", "approve")
        result = door.result(name)["result"]
        assert (result["definition"]["revision"], result["verified"]) == (revision, True)
        assert ("review" in forge.json("status", name)["artifacts"]) == (revision == 2)
    assert "migrate to revision 2" in forge("timeline", "moves").stdout
    assert [each["reason"] for each in forge.json("workflow", "history", "careful")][2] == "Add a review."


def test_bad_input_fails_the_workflow_with_a_readable_message(door, wire):
    cases = {
        "outside": ({"repo": "/"}, "local_roots"),
        "none": ({"repo": []}, "repo"),
        "empty": ({"goal": " "}, "goal is empty"),
        "typo": ({"workflow": "tsak"}, "did you mean 'task'"),
        "file": ({"workflow": "/tmp/x.toml"}, "published name"),
        "extra": ({"approved": True}, "approved"),
    }
    for name, (given, words) in cases.items():
        door.start(name, **given)
        assert words in door("result", name).stdout
    assert wire.requests == []


def test_deadlines_terminate_and_reset(door, forge, wire, tmp_path):
    (tmp_path / "hasty.toml").write_text(
        REVISION_1.replace('artifact = "plan"', 'artifact = "plan", remind_after_ms = 200, deadline_ms = 600')
    )
    forge("workflow", "publish", tmp_path / "hasty.toml", "--reason", "Test.")
    door.start("late", workflow="careful")
    assert "in time" in door.until("late", "awaiting_intervention")["reason"]
    assert "gate_reminded" in [each["kind"] for each in forge.json("timeline", "late")]
    door("terminate", "late")
    ended = forge.json("status", "late")
    assert ended["status"] == "cancelled"
    door.start("late", workflow="task")
    door.until("late", "waiting")
    assert "already ended" in forge("cancel", ended["run_id"], expect=2).stderr
    assert forge.json("status", "late")["status"] == "waiting"

    door.start("rewound", workflow="task")
    door.until("rewound", "waiting")
    calls = len(wire.requests)
    history = json.loads(door("show", "rewound", "--output", "json").stdout)["events"]
    middle = [event["eventId"] for event in history if event["eventType"] == "EVENT_TYPE_WORKFLOW_TASK_COMPLETED"][2]
    assert door("reset", "rewound", "--event-id", middle, "--reason", "test").returncode == 0
    assert "was reset" in door.until("rewound", "awaiting_intervention")["reason"]
    door("signal", "rewound", "--name", "resume")
    door.until("rewound", "waiting")
    assert len(wire.requests) == calls
