"""From a model's edits to a branch in the user's repository."""

import os
import shutil

import pytest

from adapters.git import source
from contracts.errors import BadInput
from tests.support.common import KEY
from tests.support.repos import CALCULATOR, FIX, FIXED, commit, forge_branches, git, make_repo, write_files
from tests.support.wire import call, finish

pytestmark = pytest.mark.quick_check


def shell(script):
    return call("run_command", argv=["sh", "-c", script])


@pytest.fixture
def deliver(bench, wire):
    bench.configure(tools={"allowed_commands": ["sh"]})

    def deliver(repo, *replies):
        wire.play(*replies, FIX, finish())
        status = bench.run(repo)
        assert status.status == "completed", status.reason
        return status

    return deliver


def changed(repo):
    return git(
        repo, "-c", "core.quotePath=false", "diff", "--name-status", "--no-renames", "trunk", "forge/test"
    ).splitlines()


def test_delivery_adds_a_branch_and_changes_nothing_else(deliver, bench, repo):
    bench.configure(checks=None)  # the repository's own tests
    write_files(repo, {"calc.py": "uncommitted", "notes.txt": "mine"})
    before = (git(repo, "status", "--porcelain"), git(repo, "rev-parse", "HEAD"), (repo / ".git/config").read_text())
    deliver(repo)
    assert before == (
        git(repo, "status", "--porcelain"),
        git(repo, "rev-parse", "HEAD"),
        (repo / ".git/config").read_text(),
    )
    assert git(repo, "show", "forge/test:calc.py") == FIXED.strip()
    git(repo, "fsck", "--strict")


def test_every_kind_of_change_is_delivered_intact(deliver, repo):
    commit(repo, {"old/a": "a", "gone": "g", "tool": "t", ".gitattributes": "*.bat text eol=crlf\n"})
    deliver(
        repo,
        shell(r"printf '\211PNG\0\377' > 'é x.png'; rm gone; chmod +x tool; ln -s calc.py link"),
        shell("rm -r old; echo file > old; printf 'a\r\n' > run.bat"),
    )
    assert changed(repo) == [
        "M\tcalc.py",
        "D\tgone",
        "A\tlink",
        "A\told",
        "D\told/a",
        "A\trun.bat",
        "M\ttool",
        "A\té x.png",
    ]
    assert git(repo, "show", "forge/test:é x.png", binary=True) == b"\x89PNG\0\xff"
    assert [line[:6] for line in git(repo, "ls-tree", "forge/test", "link", "tool").splitlines()] == [
        "120000",
        "100755",
    ]


def test_a_folder_replaced_by_a_link_is_not_read_through(deliver, repo, tmp_path):
    commit(repo, {"conf/secret": "public"})
    write_files(tmp_path, {"private/secret": "canary"})
    deliver(repo, shell(f"rm -r conf; ln -s {tmp_path}/private conf"))
    assert changed(repo) == ["M\tcalc.py", "A\tconf", "D\tconf/secret"]


def test_by_products_are_held_back_and_reported(deliver, repo):
    commit(repo, {".gitignore": "*.log\n"})
    script = (
        "echo x > a.log; mkdir __pycache__ out; touch __pycache__/a; head -c 6000000 /dev/zero > big; "
        "git init -q nested"
    )
    status = deliver(repo, shell(f"{script}; cd out; touch $(seq 1001)"))
    assert changed(repo) == ["M\tcalc.py"]
    assert [entry.split()[0] for entry in status.held_back] == ["__pycache__/", "a.log", "big", "nested/", "out/"]


def test_a_secret_in_the_repository_reaches_neither_the_model_nor_the_store(deliver, bench, repo, wire):
    commit(repo, {"config.txt": f"key={KEY}\nmode=1\n"})
    status = deliver(
        repo, call("read_file", path="config.txt"), call("edit_file", path="config.txt", old="=1", new="=2")
    )
    assert "holds the value of a secret" in status.held_back[0]
    assert KEY not in str(wire.requests)
    assert not [path for path in bench.home.glob("forge.db*") if KEY.encode() in path.read_bytes()]


def test_frozen_submodule_and_lfs_paths_are_refused_by_name_and_the_rest_succeeds(deliver, bench, repo):
    commit(repo, {".gitattributes": "*.bin filter=lfs\n", "data.bin": "pointer"})
    git(repo, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},vendor/lib")
    git(repo, "commit", "--quiet", "--message", "Add a submodule")
    bench.configure(workspace={"frozen_paths": ["test_*.py"]})
    writes = [call("write_file", path=path, content="x") for path in ("test_calc.py", "vendor/lib/a.c", "data.bin")]
    deliver(repo, *writes, shell("rm test_calc.py; echo x > data.bin; echo x > vendor/lib/b.c"), shell("cat data.bin"))
    frozen, submodule, lfs, by_command, afterwards = bench.results()[:5]
    assert "frozen" in frozen and "submodule vendor/lib" in submodule and "lfs" in lfs
    assert all(
        words in by_command for words in ("Undone: data.bin", "Undone: test_calc.py", "vendor/lib (it is inside")
    )
    assert (changed(repo), afterwards) == (["M\tcalc.py"], "pointer\n[exit status 0]")


def test_no_hook_filter_or_setting_runs_on_the_host(deliver, repo, tmp_path):
    commit(repo, {".gitattributes": "* filter=evil diff=evil\n"})
    trap = tmp_path / "trap"
    trap.write_text(f"#!/bin/sh\ntouch {tmp_path}/sprung\ncat\n")
    trap.chmod(0o755)
    for key in (
        "filter.evil.clean",
        "filter.evil.smudge",
        "diff.evil.textconv",
        "core.fsmonitor",
        "uploadpack.packObjectsHook",
    ):
        git(repo, "config", key, str(trap))
    for hook in ("reference-transaction", "pre-receive", "post-checkout", "post-index-change"):
        shutil.copy(trap, repo / ".git/hooks" / hook)
    os.utime(repo / "calc.py", (1, 1))
    deliver(repo, shell(f"git init -q inner && git -C inner config core.fsmonitor {trap}; echo x > inner/f"))
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("kind", ["bare", "url", "shallow", "worktree", "sha256"])
def test_other_shapes_of_repository(deliver, repo, tmp_path, kind):
    target = tmp_path / "target"
    commit(repo)
    if kind == "sha256":
        make_repo(target, CALCULATOR, "--object-format=sha256")
    elif kind == "worktree":
        git(repo, "worktree", "add", "--detach", target)
    else:
        git(tmp_path, "clone", "--depth=1" if kind == "shallow" else "--bare", f"file://{repo}", target)
    deliver(f"file://{target}" if kind == "url" else target)
    assert changed(target) == ["M\tcalc.py"]


def test_a_write_that_landed_is_found_and_not_sent_again(bench, wire, repo):
    wire.play(FIX, finish())
    bench.start(repo)
    while bench.next_job().name != "apply_effect":
        bench.step()
    (effect,) = bench.next_job().arguments
    bench.wait(bench.services.executor.operations["create_branch"].send(effect, effect.intent))
    git(repo, "switch", "forge/test")
    commit(repo, {"theirs": "a person's work"})
    assert bench.drive().status == "completed"
    assert [(each.status, each.sends) for each in bench.wait(bench.services.store.effects.of_run(bench.run_id))] == [
        ("applied", 0)
    ]
    assert (forge_branches(repo), git(repo, "show", "forge/test:theirs")) == (["forge/test"], "a person's work")


def test_someone_elses_branch_is_never_moved(bench, wire, repo):
    git(repo, "branch", "forge/test")
    wire.play(FIX, finish())
    assert "already exists, with other work" in bench.run(repo).reason
    assert changed(repo) == []


def test_the_repository_is_asked_for_its_conventions(repo, runner, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    write_files(repo, {"calc.py": "edited", "sub/new": ""})
    found = runner.run(source.inspect(str(repo / "sub"), None))
    assert (found.repository.location, found.repository.base_name, found.uncommitted) == (str(repo), "trunk", 2)
    assert found.author == source.DEFAULT_AUTHOR


def test_a_repository_with_no_commit_is_refused(tmp_path, runner):
    git(tmp_path, "init", "--quiet")
    with pytest.raises(BadInput, match="no commit to start from"):
        runner.run(source.inspect(str(tmp_path), None))


def test_a_move_is_never_split_by_the_limits(deliver, repo):
    commit(repo, {"data.csv": "x" * 6_000_000, **{f"docs/{number}": "" for number in range(1001)}})
    assert deliver(repo, shell("mv docs manual; mv data.csv sales.csv")).held_back == ()
    assert sum(line.startswith("A") for line in changed(repo)) == 1002


def test_a_call_that_held_a_secret_is_not_run_in_its_redacted_form(deliver, bench, repo):
    deliver(repo, call("write_file", path="compose.yml", content=f"{KEY}: 1"))
    assert "Not run" in bench.results()[0] and changed(repo) == ["M\tcalc.py"]


def test_a_run_whose_every_edit_was_held_back_pauses(bench, wire, repo):
    bench.configure(workspace={"max_changed_file_bytes": 5})
    wire.play(call("write_file", path="new.txt", content="too long"), finish(), finish())
    assert "held back: new.txt" in bench.run(repo).reason
