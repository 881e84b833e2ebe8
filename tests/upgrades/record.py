"""Saves this release's histories, store, settings, JSON output and interface, for later releases to be tested against.

.venv/bin/python -m tests.upgrades.record NAME
"""

import asyncio
import hashlib
import json
import re
import shutil
import socket
import sqlite3
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

from temporalio.api.history.v1 import History

from adapters.programs.temporal import EmbeddedTemporal
from contracts.tickets.labels import MANAGED
from tests.support import stories
from tests.support.cli import Forge
from tests.support.common import ROOT
from tests.support.desk import SECRET, connect
from tests.support.github import GitHub
from tests.support.repos import CALCULATOR, FIX, make_repo
from tests.support.stories import start_up, until
from tests.support.team import Replies
from tests.support.wire import Hold, Wire, call, finish
from tests.upgrades.interface import describe
from tests.upgrades.snapshot import SAVED, authority_of, printed_for, save

FULL_SETTINGS = Path(__file__).with_name("full_settings")
READ = call("read_file", path="calc.py")
FAILING_TEST = "import unittest\n\n\nclass OldTest(unittest.TestCase):\n    def test_old(self):\n        self.fail()\n"
PAUSED = 3  # the exit status of a command whose run needs a person
THIS_MACHINE = re.compile(
    b"|".join(
        re.escape(str(each).encode()) for each in (socket.gethostname(), ROOT, f"{Path.home()}/", sys.base_prefix)
    )
)


def _replies(till):
    model = Replies()
    model.on("into epics", finish(items=[{"title": "Sums", "text": "Add."}]))
    model.on("into tasks", finish(items=[{"title": "Add", "text": "Do.", "epic": "E1", "repository": till}]))
    model.on(
        "You triage",
        lambda opening: [finish(questions=["How?"] if "Vague" in opening and "Like so" not in opening else None)],
    )
    model.on(
        "You are the implementer",
        lambda opening: [finish("blocked", "Which way?")] * ("Stuck" in opening) + [FIX, finish()],
    )
    return model


def _answer(github, key, *exchanges):
    for heard, said in exchanges:
        until(lambda heard=heard: github.said(key, heard))
        if said:
            github.say(key, said)


def _tickets(github, shop, till):
    """Between them they meet every kind of wait. Some end, and some stay parked."""
    yes, here = "/forge approve", "forge:repo:shop"

    def file(title, *labels):
        return github.open(shop, title, labels=[*labels, MANAGED])

    def feature():
        gates = [
            ("## PRD", yes),
            ("## Spec", yes),
            ("## Epics", "/forge update E1 All sums"),
            ("version 2", yes),
            ("## Tasks", yes),
        ]
        _answer(github, file("Sums", "feature"), *gates, ("Waiting for CI", None))

    return [
        lambda: stories.task(github, github, "acme/solo", "acme/solo"),
        feature,
        lambda: _answer(
            github,
            file("Vague", "bug", here),
            ("How?", "Like so"),
            ("## Root", ">option 1"),
            ("## Plan", yes),
            ("Waiting for CI", None),
        ),
        lambda: _answer(github, file("Vague", here), ("How?", None)),
        lambda: _answer(github, file("Parked", here), ("## Plan", None)),
        lambda: _answer(github, file("Stuck", here), ("## Plan", yes), ("## Blocked", None)),
        lambda: _answer(github, file("Dropped", here), ("## Plan", "/forge cancel"), ("Forge: cancelled", None)),
    ]


def _pause_during_a_call(forge, wire, repo):
    """The run is steered during its first model call, and paused during its second."""
    first = Hold(READ)
    second = Hold(FIX)
    wire.play(first, second)
    process, run_id = forge.begin_run(repo)
    first.wait()
    forge("steer", run_id, "Keep the signature.")
    first.released.set()
    second.wait()
    forge("pause", run_id)
    second.released.set()
    forge.finish(process, expect=PAUSED)
    return run_id


def _local_runs(forge, wire, scratch):
    """One at a time, because they play the wire's script. Returns their ids by name."""

    def start(name, *options, files=CALCULATOR, expect=0):
        repo = make_repo(scratch / name, files)
        runs[name] = forge.json("run", "Fix add", "--repo", repo, *options, expect=expect)["run_id"]
        return runs[name]

    runs = {}
    start("finished")
    start("reviewed", "--workflow", "project-review")

    runs["paused"] = _pause_during_a_call(forge, wire, make_repo(scratch / "paused"))
    runs["resumed"] = _pause_during_a_call(forge, wire, make_repo(scratch / "resumed"))
    forge("resume", runs["resumed"], "--note", "Go on.")

    wire.play(FIX, finish(), finish("blocked", "test_old is unrelated."))
    waived = start("waived", files=CALCULATOR | {"test_old.py": FAILING_TEST}, expect=PAUSED)
    forge("waive", waived, "python3 -m unittest", "--note", "Known.")

    fan_out = start("fan-out", "--repo", make_repo(scratch / "billing"), "--workflow", "task", expect=PAUSED)
    forge("ask", fan_out, "Why this way?", expect=PAUSED)
    forge("revise", fan_out, "Make it shorter.", expect=PAUSED)
    forge("choose", fan_out, 1, expect=2)
    forge("approve", fan_out, "--note", "Mind the rounding.")

    start("at-a-gate", "--workflow", "task", expect=PAUSED)

    forge.configure(limits={"max_total_tokens": 100})  # less than one reply
    wire.play(READ, FIX)
    forge("retry", start("over-budget", expect=PAUSED), "--note", "Once more.", expect=PAUSED)
    forge.configure(limits=None)
    return runs


async def _save_histories(home, folder):
    client, _ = await EmbeddedTemporal(home).connect()
    async for execution in client.list_workflows("WorkflowType = 'ForgeTicket'"):
        events = (await client.get_workflow_handle(execution.id).fetch_history()).events
        # Workers' identities and stack traces name the machine. Protobuf needs the lengths kept.
        content = THIS_MACHINE.sub(lambda found: b"x" * len(found[0]), History(events=events).SerializeToString())
        save(folder / f"{execution.id}.history.gz", content)


def _save_store(home, folder):
    with closing(sqlite3.connect(home / "forge.db")) as database:
        dump = "\n".join(database.iterdump()).encode()
        blobs = [content for (content,) in database.execute("SELECT content FROM blobs")]
    for content in (dump, *blobs):
        found = THIS_MACHINE.search(content)
        assert not found, f"the store names this machine: {content[max(found.start() - 100, 0) : found.end() + 100]}"
    save(folder / "store.sql.gz", dump)


def _save_output(forge, names, folder):
    names = {run_id: name for name, run_id in names.items()}
    printed = {
        names.get(run["run_id"]) or run["ticket"]: printed_for(forge, run["run_id"]) for run in forge.json("list")
    }
    save(folder / "output.json.gz", json.dumps(printed, indent=1).encode())


def _save_settings(forge, folder):
    shutil.copy(forge.settings_file, folder / "settings.toml")
    shutil.copytree(FULL_SETTINGS, folder / "full_settings", ignore=shutil.ignore_patterns("__pycache__"))
    pinned = {}
    for name in ("settings.toml", "full_settings/settings.toml"):
        authority = authority_of(folder / name, forge.home)
        pinned[name] = {"digest": hashlib.sha256(authority).hexdigest(), "authority": json.loads(authority)}
    (folder / "authority.json").write_text(json.dumps(pinned, indent=1) + "\n")


@contextmanager
def _installation():
    """A Forge with a new home, the model that it calls, and a GitHub."""
    with (
        tempfile.TemporaryDirectory(prefix="forge-") as scratch,
        GitHub(Path(scratch, "github")) as github,
        closing(Wire()) as wire,
    ):
        yield Forge(Path(scratch, "home"), Path(scratch), wire), wire, github


def record_interface(folder):
    with _installation() as (forge, wire, github):
        try:
            offered = describe(forge, wire, github)
        finally:
            forge("down")
    (folder / "interface.json").write_text(json.dumps(offered, indent=1) + "\n")


def record_runs(folder):
    with _installation() as (forge, wire, github):
        solo, shop, till = (github.repository(each, CALCULATOR) for each in ("solo", "shop", "till"))
        wire.otherwise = _replies(till)
        forge.env["LOGNAME"] = "operator"
        projects = {"solo": [solo], "shop": [shop, till]}
        forge.configure(
            connections={"work": connect(github, "work", forge.env)},
            projects={
                name: {"tracker": "work", "repositories": each, "poll_seconds": 0} for name, each in projects.items()
            },
        )
        _save_settings(forge, folder)
        try:
            runs = _local_runs(forge, wire, forge.folder)
            github.send_webhooks(None, f"{start_up(forge)[1]}/api/v1/webhooks/work", SECRET)
            with ThreadPoolExecutor() as team:
                list(team.map(lambda story: story(), _tickets(github, shop, till)))
            asyncio.run(_save_histories(forge.home, folder))
        finally:
            forge("down")
        _save_store(forge.home, folder)
        _save_output(forge, runs, folder)


if __name__ == "__main__":
    release = SAVED / sys.argv[1]
    release.mkdir(parents=True)
    record_runs(release)
    record_interface(release)
