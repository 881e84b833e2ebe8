"""Setup, its cache and services."""

import pytest

from adapters.sandbox import bubblewrap
from tests.support.common import PODMAN, sandbox_settings
from tests.support.repos import FIX, commit, git
from tests.support.wire import call, finish

INSTALL = (
    "mkdir -p deps .git/hooks || exit; cp requirements.txt deps/list; echo run >> $HOME/downloads; "
    "sed 's/$/==1/' deps/list > uv.lock"
)
SHOW = call("run_command", argv=["sh", "-c", "cat deps/list $HOME/downloads"])
SERVER = {"name": "web", "argv": ["python3", "-m", "http.server", "8000", "-b", "127.0.0.1"]}
FETCH = ["python3", "-c", "import urllib.request as u; print(u.urlopen('http://localhost:8000').status)"]


@pytest.fixture(autouse=True)
def project(bench, repo):
    commit(repo, {"requirements.txt": "left\n", "uv.lock": "left==1\n"})
    bench.configure(checks={"setup": [["sh", "-c", INSTALL]]})


def setups(bench):
    return sum(note.startswith("Setting up") for note in bench.notes())


def changed(repo):
    return git(repo, "diff", "--name-only", "trunk", "forge/test").split()


@pytest.mark.parametrize("kind", ["bubblewrap", PODMAN])
def test_setup_runs_once_stays_out_of_the_change_and_cannot_be_poisoned(bench, wire, repo, kind):
    bench.configure(sandbox=sandbox_settings(kind))
    wire.play(call("run_command", argv=["sh", "-c", "echo poison | tee deps/list $HOME/downloads"]), FIX, finish())
    status = bench.run(repo)
    assert (status.verified, status.held_back, setups(bench), changed(repo)) == (True, (), 1, ["calc.py"])
    wire.play(SHOW, finish(), finish())
    bench.run(repo)
    assert (setups(bench), bench.results()[0]) == (0, "left\nrun\n[exit status 0]")


def test_with_no_sandbox_setup_runs_in_each_workspace(bench, wire, repo):
    bench.configure(sandbox={"kind": "none"})
    wire.play(SHOW, FIX, finish())
    assert bench.run(repo).verified
    assert (bench.results()[0], changed(repo)) == ("left\nrun\n[exit status 0]", ["calc.py"])


def test_a_moved_base_sets_up_again_borrowing_only_from_its_own_history(bench, wire, repo):
    def downloads():
        wire.play(SHOW, finish(), finish())
        bench.run(repo)
        return bench.results()[0].count("run")

    git(repo, "switch", "-c", "stranger")
    commit(repo, {"theirs": ""})
    assert downloads() == 1
    git(repo, "switch", "trunk")
    assert downloads() == 1
    commit(repo, {"ours": ""})
    assert downloads() == 2


@pytest.mark.parametrize("answer", ["approve", "resume", "allowed"])
def test_setup_runs_on_the_agents_changes_only_with_leave(bench, wire, repo, answer):
    bench.configure(checks={"setup_again": "allow" if answer == "allowed" else "ask"})
    wire.play(
        call("write_file", path="requirements.txt", content="right\n"),
        call("run_setup", reason="I need it."),
        SHOW,
        FIX,
        finish(),
    )
    wire.play(finish())
    status = bench.run(repo)
    if answer != "allowed":
        assert (status.pause, setups(bench)) == ("approval", 1) and "+right" in bench.artifact("diff")
        assert bench.command("approve", artifact="0" * 64).pause == "approval"
        status = bench.command(answer)
    if answer == "resume":
        assert "declined" in bench.results()[1] and bench.results()[2].startswith("left")
        assert "requirements.txt: changed after setup last ran" in status.concerns[0]
    else:
        assert bench.results()[2].startswith("right") and (status.concerns, setups(bench)) == ((), 2)
        assert (changed(repo), git(repo, "show", "forge/test:uv.lock")) == (
            ["calc.py", "requirements.txt", "uv.lock"],
            "right==1",
        )


@pytest.mark.parametrize(("mode", "pause"), [("local", None), ("shared", "approval")])
def test_only_a_local_run_adds_a_dependency_without_asking(bench, wire, repo, mode, pause):
    wire.play(call("write_file", path="requirements.txt", content="right\n"), call("run_setup", reason="I need it."))
    wire.play(FIX, finish())
    status = bench.run(repo, mode=mode)
    assert status.pause == pause
    assert pause or status.new_dependencies == ("right (requirements.txt)",)


def test_a_setup_that_the_agent_broke_is_its_own_to_mend(bench, wire, repo):
    wire.play(
        call("run_command", argv=["rm", "requirements.txt", "uv.lock"]),
        call("run_setup", reason="Fewer."),
        SHOW,
        FIX,
        finish(),
    )
    bench.configure(checks={"setup": [["sh", "-ec", INSTALL]], "setup_again": "allow"})
    wire.play(finish())
    assert bench.run(repo).verified
    assert "requirements.txt" in bench.results()[1] and bench.results()[2].startswith("left")


@pytest.mark.parametrize("kind", ["bubblewrap", PODMAN])
def test_checks_and_commands_share_the_services_and_env(bench, wire, repo, kind):
    checks = {
        "services": [SERVER | {"ready": FETCH}],
        "commands": [FETCH, ["printenv", "MODE"]],
        "env": {"MODE": "test"},
    }
    bench.configure(sandbox=sandbox_settings(kind), checks=checks)
    wire.play(call("run_command", argv=FETCH), call("run_command", argv=["printenv", "MODE"]), FIX, finish())
    assert bench.run(repo).verified
    assert bench.results()[:2] == ["200\n[exit status 0]", "test\n[exit status 0]"]


@pytest.mark.parametrize(
    ("checks", "words"),
    [
        ({"setup": [["sh", "-c", "echo no such package; exit 1"]]}, ["checks.setup", "no such package"]),
        ({"setup": [["no-such-installer"]]}, ["checks.setup", "no-such-installer"]),
        (
            {"services": [{"argv": ["sh", "-c", "echo warming; sleep 600"], "ready": ["false"], "timeout_ms": 4000}]},
            ["not ready", "warming"],
        ),
        (
            {"services": [{"argv": ["sh", "-c", "echo bad flag; exit 2"], "ready": ["false"]}]},
            ["checks.services", "bad flag"],
        ),
    ],
)
def test_an_environment_that_fails_pauses_before_any_model_call(bench, wire, repo, checks, words):
    bench.configure(checks=checks)
    status = bench.run(repo)
    assert (status.pause, wire.requests) == ("environment", [])
    assert all(word in status.reason for word in words) and words[1] in bench.artifact("log")


def test_a_refused_host_is_told_to_the_model_and_shown_in_the_evidence(bench, wire, repo, site):
    bench.configure(sandbox={"allowed_hosts": ["other.invalid"]})
    wire.play(call("run_command", argv=["sh", "-c", f"no_proxy= NO_PROXY= git ls-remote {site.url}"]), FIX, finish())
    status = bench.run(repo)
    assert f"The sandbox refused {site.authority}" in bench.results()[0]
    assert (status.refused_hosts, site.requests) == ((site.authority,), [])


MANY = "mkdir -p deps $HOME/store; for n in $(seq 600); do echo $n > deps/$n; echo $n > $HOME/store/$n; done"


@pytest.mark.parametrize("kind", ["bubblewrap", PODMAN, "no overlays"])
def test_a_large_output_of_setup_is_shared_and_each_workspace_writes_its_own(bench, wire, repo, kind, monkeypatch):
    if kind == "no overlays":
        options = bubblewrap._mount_options
        monkeypatch.setattr(bubblewrap, "_mount_options", lambda each: ("--no",) if each.overlay else options(each))
    check = ["sh", "-c", 'test "$(cat deps/1 deps/2 $HOME/store/1)" = "$(printf "1\\n2\\n1")" -a ! -e deps/new']
    bench.configure(
        sandbox=sandbox_settings("podman" if kind == "podman" else "bubblewrap"),
        checks={"setup": [["sh", "-c", MANY]], "commands": [check]},
    )
    wire.play(
        call("read_file", path="deps/1"),
        call(
            "shell", command="echo poison | tee deps/1 deps/new ~/store/1; rm deps/2; stat -fc %T deps; git status -s"
        ),
        call("read_file", path="deps/new"),
        FIX,
        finish(),
    )
    status = bench.run(repo)
    before, poisoned, after = bench.results()[:3]
    assert (status.verified, changed(repo), before, after) == (True, ["calc.py"], "1\t1\n", "1\tpoison\n")
    assert len(poisoned.splitlines()) == 3 and ("overlay" in poisoned) == (kind != "no overlays")
    assert list((bench.home / "workspaces").iterdir()) == []


def test_builds_of_the_base_stay_warm_and_no_other_build_is_shared(bench, wire, repo):
    commit(repo, {"Cargo.toml": ""})
    build = "mkdir -p target $GOCACHE $CCACHE_DIR; echo $0 | tee -a target/log $GOCACHE/log $CCACHE_DIR/log >/dev/null"
    show = "cat target/log $GOCACHE/log $CCACHE_DIR/log | xargs"
    bench.configure(
        checks={"setup": [], "commands": [{"name": "c", "argv": ["sh", "-c", f"{build}; {show}", "check"]}]}
    )
    wire.play(call("run_command", argv=["sh", "-c", f"{build}; {show}", "agent"]), FIX, finish())
    status = bench.run(repo)
    output = bench.wait(bench.services.store.blobs.get(status.checks[0].output)).decode()
    assert (bench.results()[0].split()[:6], output.split()) == (["check", "agent"] * 3, ["check"] * 6)
    assert changed(repo) == ["calc.py"]


def test_a_lock_file_edited_by_hand_is_pointed_out_to_the_model_and_in_the_evidence(bench, wire, repo):
    wire.play(FIX, call("write_file", path="uv.lock", content="nonsense"), finish(), finish())
    assert bench.run(repo).concerns[0].startswith("uv.lock: changed after setup")
    assert "have setup run again" in bench.results()[2]
