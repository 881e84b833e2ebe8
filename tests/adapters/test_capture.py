"""Snapshots and file access, on real workspaces whose files change underneath them."""

import os
import random
import shutil
import threading
from contextlib import AsyncExitStack, suppress

import pytest

from adapters.git import source
from adapters.workspace import watcher
from adapters.workspace.checkout import Checkout
from contracts.errors import ToolError
from tests.support.repos import commit, write_files

NAMES = ["a", "b", "logs", "x.log", "calc.py", "__pycache__", "é *"]


@pytest.fixture
def open_workspace(bench, repo):
    commit(repo, {".gitignore": "*.log\nlogs/\n", "a/b/calc.py": "1", "a/a": "2", "b/logs/a": "tracked"})
    repository = bench.wait(source.inspect(str(repo), None)).repository
    stack = AsyncExitStack()

    def open_workspace(snapshot=None):
        opening = bench.services.workspaces.open(repository, snapshot, committed=False)
        workspace = bench.wait(stack.enter_async_context(opening))
        bench.wait(workspace.watch())
        return workspace

    yield open_workspace
    bench.wait(stack.aclose())


def change_something(root, chance):
    def somewhere():
        return root.joinpath(*chance.choices(NAMES, k=chance.randint(1, 3)))

    existing = [path for path in sorted(root.rglob("*")) if ".git" not in path.parts] or [root / "a"]
    place = chance.choice([somewhere(), chance.choice(existing)])
    with suppress(OSError):
        match chance.choice(["write", "write", "write", "delete", "move", "link", "mode", "ignore"]):
            case "write":
                place.parent.mkdir(parents=True, exist_ok=True)
                place.write_text(chance.choice(["1", "2", "other"]))
            case "delete":
                shutil.rmtree(place) if place.is_dir() else place.unlink()
            case "move":
                place.rename(somewhere())
            case "link":
                somewhere().symlink_to("nowhere")
            case "mode":
                place.chmod(0o755)
            case "ignore":
                (root / ".gitignore").write_text("\n".join(chance.sample(["*.log", "logs/", "b", "/a/*"], 2)))


@pytest.mark.parametrize("seed", range(int(os.environ.get("FORGE_TEST_SEEDS", "4"))))
def test_the_watcher_finds_what_git_finds(bench, open_workspace, seed):
    workspace = open_workspace()
    chance = random.Random(seed)
    for _ in range(12):
        for _ in range(3):
            for _ in range(chance.randint(1, 3)):
                change_something(workspace.tree.root, chance)
            quick = bench.wait(workspace.capture(thorough=False))
        paths = workspace.changed_paths
        thorough = bench.wait(workspace.capture())
        assert (paths, quick.snapshot) == (workspace.changed_paths, thorough.snapshot)


def test_a_turn_does_not_look_at_every_file(bench, open_workspace, monkeypatch):
    workspace = open_workspace()
    monkeypatch.delattr(Checkout, "status")
    write_files(workspace.tree.root, {"new/deep/file": "1", "calc.py": "2", "new/x.log": "3", "logs/a": "4"})
    (workspace.tree.root / "a/a").unlink()
    capture = bench.wait(workspace.capture(thorough=False))
    assert workspace.changed_paths == ["a/a", "calc.py", "new/deep/file"]
    assert capture.held_back == ("logs/ (git ignores it)", "new/x.log (git ignores it)")


@pytest.mark.parametrize("trouble", ["overflow", "no watches"])
def test_git_takes_over_when_the_watcher_cannot_follow(bench, open_workspace, monkeypatch, trouble):
    workspace = open_workspace()
    root = workspace.tree.root
    if trouble == "overflow":
        for _ in range(10_000):  # more events than the kernel queues
            os.utime(root / "calc.py")
            os.utime(root / "a/a")
    else:
        monkeypatch.setattr(watcher.INotify, "add_watch", lambda *_: os.close(-1))
    for name in ("late/one", "late/two"):
        write_files(root, {name: "1"})
        bench.wait(workspace.capture(thorough=False))
    assert workspace.changed_paths == ["late/one", "late/two"]


def test_git_has_the_last_word_on_a_change_that_no_watcher_sees(bench, open_workspace, tmp_path):
    workspace = open_workspace()
    os.link(workspace.tree.root / "calc.py", tmp_path / "other-name")
    bench.wait(workspace.capture(thorough=False))
    (tmp_path / "other-name").write_text("changed")
    bench.wait(workspace.capture(thorough=False))
    assert workspace.changed_paths == []
    bench.wait(workspace.capture())
    assert workspace.changed_paths == ["calc.py"]


@pytest.mark.parametrize("swapped", ["dir", "dir/file"])
def test_a_path_that_is_swapped_for_a_link_never_leads_outside(bench, open_workspace, tmp_path, swapped):
    workspace = open_workspace()
    root = workspace.tree.root
    write_files(tmp_path, {"outside/dir/file": "canary"})
    write_files(root, {"dir/file": "inside"})
    (root / "link").symlink_to(tmp_path / "outside" / swapped)
    done = threading.Event()

    def swap():
        while not done.is_set():
            for old, new in ((swapped, "aside"), ("link", swapped), (swapped, "link"), ("aside", swapped)):
                with suppress(OSError):
                    (root / old).rename(root / new)

    seen = set()
    swapper = threading.Thread(target=swap)
    swapper.start()
    try:
        for turn in range(400):
            seen.add(workspace.read_text("dir/file", 100))
            with suppress(ToolError, OSError):
                bench.wait(workspace.write("dir/file", b"inside"))
            if turn % 40 == 0:
                bench.wait(workspace.capture(thorough=False))
    finally:
        done.set()
        swapper.join()
    assert "canary" not in seen and (tmp_path / "outside/dir/file").read_text() == "canary"
    assert not [path for path in bench.home.glob("forge.db*") if b"canary" in path.read_bytes()]
