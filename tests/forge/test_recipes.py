"""Recipes as a user meets them: through `doctor`, `init` and `resume --check`."""

import json
import tomllib

import pytest

from tests.stations.recipes.test_set_up import CI, EDIT, RECIPE, UNUSUAL
from tests.support.repos import FIX, make_repo
from tests.support.wire import finish


def of_the_repository(diagnostics):
    return {each["part"]: each for each in diagnostics if each["part"] in ("toolchain", "setup", "services", "check")}


def test_only_the_agent_flag_calls_the_agent_and_a_run_then_pays_nothing_for_setup(forge, wire, tmp_path):
    repo = make_repo(tmp_path / "repo", UNUSUAL)
    assert "no recipe ran a test" in forge("init", cwd=repo).stdout and not wire.requests
    (repo / "forge.settings.toml").unlink()

    wire.play(finish(**RECIPE))
    forge("init", "--agent", cwd=repo)
    written = tomllib.loads((repo / "forge.settings.toml").read_text())["checks"]
    assert [step["argv"] for step in written["setup"]] == [["sh", "generate"]]

    wire.play(EDIT, finish())
    assert forge.json("run", "Write a note", "--repo", repo)["verified"] and len(wire.requests) == 3


def test_resume_replaces_checks_that_cannot_run(forge, wire, repo):
    paused = forge.json("run", "Fix add", "--repo", repo, "--check", "python3 -m lost_runner", expect=3)
    assert "No module named lost_runner" in paused["reason"] and not wire.requests
    wire.play(FIX, finish())
    status = forge.json("resume", paused["run_id"], "--check", "python3 -m unittest")
    assert status["verified"] and [check["name"] for check in status["checks"]] == ["python3 -m unittest"]
    (resumed,) = [each for each in forge.json("timeline", paused["run_id"]) if each["kind"] == "command_accepted"]
    assert "python3 -m unittest" in resumed["text"]


@pytest.mark.timeout(600)
def test_a_runtime_and_a_database_that_ci_names_are_installed(forge, wire, tmp_path):
    job = {
        "services": {"cache": {"image": "redis:7", "ports": ["6380:6379"]}},
        "steps": [
            {"uses": "actions/setup-python@v5", "with": {"python-version": "3.10"}},
            {"run": "python -m unittest"},
        ],
    }
    tests = """
import socket, sys, unittest

class Environment(unittest.TestCase):
    def test_version(self):
        self.assertEqual(sys.version_info[:2], (3, 10))

    def test_cache(self):
        with socket.create_connection(("localhost", 6380)) as cache:
            cache.sendall(b"PING\\r\\n")
            self.assertEqual(cache.recv(5), b"+PONG")
"""
    repo = make_repo(tmp_path / "repo", {"test_a.py": tests, CI: json.dumps({"on": "push", "jobs": {"test": job}})})
    wire.otherwise = finish()
    parts = of_the_repository(forge.json("doctor", "--repo", repo, "--model", "other"))
    assert {request["model"] for request in wire.requests} == {"other"}
    assert parts["check"]["tests"] == {"passed": 2, "failed": 0}
    assert {each["source"] for each in parts.values()} == {f"{CI} (job test)"}
    assert parts["toolchain"]["detail"] == "python 3.10, redis-server 7"
