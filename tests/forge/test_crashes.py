import shutil
import signal
import sqlite3
import uuid
from contextlib import closing

import pytest

from adapters.programs.temporal import EmbeddedTemporal
from forge.application import Application
from forge.configuration import read_configuration
from runs.commands import new_command
from tests.support.common import processes_with, wait_until
from tests.support.repos import CALCULATOR, FIX, FIXED, forge_branches, git, make_repo, write_files
from tests.support.wire import Hold, call, finish

pytestmark = pytest.mark.quick_check

NOTES = call("write_file", path="notes.txt", content="kept\n")


@pytest.fixture
def recovers(forge, own_home, repo, tmp_path):
    """Kills the command, deletes every cache, resumes, and compares the tree with an undisturbed one."""
    expected = git(
        make_repo(tmp_path / "expected", {**CALCULATOR, "calc.py": FIXED, "notes.txt": "kept\n"}),
        "rev-parse",
        "HEAD^{tree}",
    )

    def recovers(process, run_id, meanwhile=lambda: None):
        forge.kill(process)
        for cache in ("workspaces", "repositories"):
            shutil.rmtree(own_home / cache)
        meanwhile()
        assert forge.json("resume", run_id)["verified"]
        (branch,) = forge_branches(repo)
        assert (git(repo, "rev-parse", f"{branch}^{{tree}}"), git(repo, "rev-list", "--count", branch)) == (
            expected,
            "2",
        )

    return recovers


@pytest.mark.parametrize("temporal", ["survives", "is killed", "is lost"])
def test_killed_during_a_model_call_only_that_call_is_asked_again(forge, own_home, wire, repo, recovers, temporal):
    wire.play(NOTES, hold := Hold(), FIX, finish())
    process, run_id = forge.begin_run(repo)
    hold.wait()

    def meanwhile():
        if temporal == "survives":
            assert "no worker is running" in forge("status", run_id).stdout
            return
        EmbeddedTemporal(own_home).find().process.kill()
        wait_until(lambda: not EmbeddedTemporal(own_home).find())
        if temporal == "is lost":
            shutil.rmtree(own_home / "temporal")

    recovers(process, run_id, meanwhile)
    assert len(wire.requests) == 4 and wire.requests[1] == wire.requests[2]


def test_killed_during_a_tool_call_no_model_call_is_repeated(forge, own_home, wire, repo, recovers, tmp_path):
    gate, marker = tmp_path / "gate", uuid.uuid4().hex
    gate.mkdir()
    forge.configure(sandbox={"read_only_paths": [str(gate)]}, tools={"allowed_commands": ["sh"]})
    script = f"echo kept >> notes.txt; until test -e {gate}/open; do sleep 0.1; done"
    wire.play(FIX, call("run_command", argv=["sh", "-c", script, marker]), finish())
    process, run_id = forge.begin_run(repo)
    wait_until(lambda: list(own_home.glob("workspaces/*/tree/notes.txt")))

    def meanwhile():
        wait_until(lambda: not processes_with(marker))
        (gate / "open").touch()

    recovers(process, run_id, meanwhile)
    assert len(wire.requests) == 3


@pytest.mark.parametrize("moment", ["before", "after"])
def test_killed_during_delivery_there_is_one_branch(forge, wire, repo, recovers, tmp_path, moment):
    real, path = shutil.which("git"), forge.env["PATH"]
    write = f'{real} "$@";' if moment == "after" else ""
    stall = f"{write} touch {tmp_path}/reached; while kill -0 $PPID; do sleep 0.1; done; exit 1"
    write_files(tmp_path, {"bin/git": f'#!/bin/sh\ncase "$*" in *update-ref*) {stall};; esac\nexec {real} "$@"\n'})
    (tmp_path / "bin/git").chmod(0o755)
    forge.env["PATH"] = f"{tmp_path}/bin:{path}"
    wire.play(NOTES, FIX, finish())
    process, run_id = forge.begin_run(repo)
    wait_until((tmp_path / "reached").exists)
    forge.env["PATH"] = path
    recovers(process, run_id)
    assert len(wire.requests) == 3


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_stopping_a_worker_is_not_a_cancel(forge, wire, repo, how):
    wire.play(FIX, hold := Hold(), finish())
    process, run_id = forge.begin_run(repo)
    hold.wait()
    process.send_signal(how)
    assert "Nothing is lost" in forge.finish(process, expect=130).stderr
    assert forge.json("resume", run_id)["verified"]


def test_cancelling_a_run_with_no_worker_calls_no_model(forge, wire, repo):
    wire.play(hold := Hold())
    process, run_id = forge.begin_run(repo)
    hold.wait()
    process.send_signal(signal.SIGSTOP)
    assert f"process {process.pid}, is suspended" in forge("status", run_id).stdout
    assert f"process {process.pid}, is suspended" in forge("cancel", run_id, expect=2).stderr
    forge.kill(process)
    assert (forge.json("cancel", run_id)["status"], len(wire.requests)) == ("cancelled", 1)


def test_a_suspended_worker_hears_a_cancel_when_it_wakes(forge, wire, repo):
    wire.play(hold := Hold(FIX), finish())
    process, run_id = forge.begin_run(repo)
    hold.wait()
    process.send_signal(signal.SIGSTOP)
    assert "The cancel is sent" in forge("cancel", run_id, expect=2).stderr
    hold.released.set()
    process.send_signal(signal.SIGCONT)
    forge.finish(process, expect=1)
    status = forge.json("status", run_id)
    assert (status["status"], status["branch"]) == ("cancelled", None)


def test_a_store_that_fails_pauses_the_run_in_temporal_until_it_can_be_recorded(forge, wire, repo, tmp_path):
    database = tmp_path / "own.db"
    forge.configure(memory={"database_path": str(database)})

    def execute(*statements):
        with closing(sqlite3.connect(database)) as connection:
            connection.executescript(";".join(statements))

    wire.play(NOTES, hold := Hold(FIX), FIX, finish())
    process, run_id = forge.begin_run(repo)
    hold.wait()
    tables = ("events", "messages")
    execute(
        *(f"CREATE TRIGGER full_{t} BEFORE INSERT ON {t} BEGIN SELECT RAISE(FAIL, 'disk is full'); END" for t in tables)
    )
    hold.released.set()
    assert "disk is full" in forge.finish(process, expect=3).stdout
    assert (forge.json("status", run_id)["pause"], len(wire.requests)) == ("store_unavailable", 2)

    execute("PRAGMA wal_checkpoint(TRUNCATE)")
    good = database.read_bytes()
    database.write_bytes(b"not a database" * 100)
    assert forge.json("status", run_id[:8])["status"] == "awaiting_intervention"
    database.write_bytes(good)

    execute(*(f"DROP TRIGGER full_{table}" for table in tables))
    assert forge.json("resume", run_id)["verified"]
    assert "run_paused" in [entry["kind"] for entry in forge.json("timeline", run_id)]


def test_a_command_restarts_a_temporal_that_ends_once_connected(forge, own_home, wire, repo, runner, monkeypatch):
    wire.play(hold := Hold())
    process, run_id = forge.begin_run(repo)
    hold.wait()
    forge.kill(process)
    monkeypatch.setenv("FORGE_HOME", str(own_home))
    app = Application(read_configuration(forge.settings_file))

    async def cancel():
        await app.services.temporal.client()
        await EmbeddedTemporal(own_home).stop()
        return await app.control.send(await app.services.states.of(run_id), new_command("cancel"))

    assert runner.run(cancel()).status == "cancelled"
