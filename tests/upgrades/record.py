"""Saves this release's histories and store, for every later release to replay and open.

.venv/bin/python -m tests.upgrades.record NAME
"""

import asyncio
import gzip
import socket
import sqlite3
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from temporalio.api.history.v1 import History

from adapters.programs.temporal import EmbeddedTemporal
from contracts.providers import MANAGED
from tests.support import stories
from tests.support.cli import Forge
from tests.support.desk import SECRET, connect
from tests.support.github import GitHub
from tests.support.repos import CALCULATOR, FIX, make_repo
from tests.support.stories import start_up, until
from tests.support.team import Replies
from tests.support.wire import Wire, finish

SAVED = Path(__file__).with_name("saved")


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


async def _save_histories(home, folder):
    client, _ = await EmbeddedTemporal(home).connect()
    host = socket.gethostname().encode()
    async for execution in client.list_workflows("WorkflowType = 'ForgeTicket'"):
        events = (await client.get_workflow_handle(execution.id).fetch_history()).events
        content = History(events=events).SerializeToString().replace(b"@" + host, b"@" + b"x" * len(host))
        (folder / f"{execution.id}.history.gz").write_bytes(gzip.compress(content, mtime=0))


def record(name):
    (folder := SAVED / name).mkdir(parents=True)
    with (
        tempfile.TemporaryDirectory(prefix="forge-") as scratch,
        GitHub(Path(scratch, "github")) as github,
        closing(Wire()) as wire,
    ):
        scratch, (solo, shop, till) = (
            Path(scratch),
            (github.repository(each, CALCULATOR) for each in ("solo", "shop", "till")),
        )
        forge, wire.otherwise = Forge(scratch / "home", scratch, wire), _replies(till)
        projects = {"solo": [solo], "shop": [shop, till]}
        forge.configure(
            connections={"work": connect(github, "work", forge.env)},
            projects={
                name: {"tracker": "work", "repositories": each, "poll_seconds": 0} for name, each in projects.items()
            },
        )
        try:
            github.send_webhooks(None, f"{start_up(forge)[1]}/api/v1/webhooks/work", SECRET)
            with ThreadPoolExecutor() as team:
                list(team.map(lambda story: story(), _tickets(github, shop, till)))
            for workflow in ("change", "project-review"):
                forge("run", "Fix add", "--repo", make_repo(scratch / workflow), "--workflow", workflow)
            asyncio.run(_save_histories(forge.home, folder))
        finally:
            forge("down")
        with closing(sqlite3.connect(forge.home / "forge.db")) as database:
            (folder / "store.sql.gz").write_bytes(gzip.compress("\n".join(database.iterdump()).encode(), mtime=0))


if __name__ == "__main__":
    record(sys.argv[1])
