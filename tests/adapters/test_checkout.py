"""A workspace equals a fresh clone of the same commit."""

import shlex
import subprocess

import pytest

from contracts.errors import InfrastructureError
from tests.support.repos import FIX, commit, git, make_repo
from tests.support.wire import call, finish


@pytest.fixture
def run(bench, wire):
    def run(repo, check, *calls):
        bench.configure(checks={"commands": [["sh", "-ec", check]]}, limits={"max_repair_turns": 0})
        wire.play(*calls, FIX, finish())
        return bench.run(repo)

    return run


def add_submodule(repo, source, path):
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", source, path)
    git(repo, "-c", "protocol.file.allow=always", "submodule", "update", "--init", "--recursive")
    git(repo, "commit", "--message", "Add a submodule")


def test_a_check_that_asks_git_for_the_files_sees_a_new_one(run, repo):
    lint = 'for file in $(git ls-files "*.py"); do python3 -c "import ast; ast.parse(open(\'$file\').read())"; done'
    status = run(repo, lint, call("write_file", path="broken.py", content="def ("))
    assert (status.verified, status.status) == (False, "awaiting_intervention")


def test_head_the_index_and_the_files_agree_with_what_is_delivered(run, bench, repo):
    check = 'test -z "$(git status --porcelain)"; git diff-files --quiet; git log -1 --format="%T %P"'
    status = run(repo, check, call("shell", command="echo new > new; rm test_calc.py"))
    seen = bench.wait(bench.services.store.blobs.get(status.checks[0].output)).decode().strip()
    assert status.verified and seen == git(repo, "log", "-1", "--format=%T %P", "forge/test")


def test_tags_and_branches_are_there_and_follow_the_repository(run, repo):
    git(repo, "tag", "--annotate", "--message", "Release", "v3.1.4")
    assert run(repo, "git describe --tags | grep ^v3.1.4; git diff origin/trunk; git log trunk").verified
    git(repo, "branch", "--delete", "--force", "forge/test")
    git(repo, "tag", "--delete", "v3.1.4")
    git(repo, "tag", "v4")
    assert run(repo, 'test "$(git tag)" = v4').verified


def test_submodules_are_checked_out_to_any_depth_and_never_changed(run, bench, repo, tmp_path):
    units = make_repo(tmp_path / "units", {"metre.py": "ONE = 1\n"})
    add_submodule(units, make_repo(tmp_path / "inner", {"data": "deep\n"}), "inner")
    add_submodule(repo, units, "vendor/units")
    check = 'grep ONE vendor/units/metre.py; grep deep vendor/units/inner/data; test -z "$(git status --porcelain)"'
    status = run(
        repo,
        f"{check}; git -C vendor/units/inner log",
        call("search", pattern="deep"),
        call("shell", command="echo > vendor/units/metre.py"),
    )
    assert status.verified and git(repo, "diff", "--name-only", "trunk", "forge/test") == "calc.py"
    assert bench.results()[0] == "vendor/units/inner/data:1:deep"
    assert "vendor/units (it is inside a submodule)" in bench.results()[1]


def test_a_submodule_that_cannot_be_had_is_named_before_any_model_call(run, bench, wire, repo, tmp_path):
    add_submodule(repo, make_repo(tmp_path / "units", {"metre.py": ""}), "vendor/units")
    git(repo, "submodule", "deinit", "vendor/units")  # its address is a folder of this machine, which is not followed
    status = run(repo, "test -f vendor/units/metre.py")
    assert (status.pause, wire.requests) == ("environment", [])
    assert "submodule vendor/units" in status.reason and "git submodule update" in status.reason
    git(repo, "submodule", "update", "--init")
    assert bench.resume().verified


@pytest.mark.parametrize(
    ("attributes", "before", "written", "stored"),
    [
        ("*.bat text eol=crlf", None, r"a\r\nb\r\n", b"a\nb\n"),
        ("*.bat text eol=crlf", "a\n", r"a\r\nb\r\n", b"a\nb\n"),
        ("* text=auto", None, r"a\r\n", b"a\n"),
        ("* text=auto", "a\r\n", r"a\r\nb\r\n", b"a\r\nb\r\n"),
        ("*.bat -text", None, r"a\r\n", b"a\r\n"),
        ("*.bat ident", None, "$Id: 12 $", b"$Id$"),
        ("*.bat working-tree-encoding=UTF-16LE", None, r"a\0", b"a"),
    ],
)
def test_a_clone_of_the_branch_is_clean(run, repo, tmp_path, attributes, before, written, stored):
    commit(repo, {"run.bat": before} if before else {})
    commit(repo, {".gitattributes": attributes})
    write = call("shell", command=f"printf {shlex.quote(written)} > run.bat")
    assert run(repo, 'touch *; test -z "$(git status --porcelain)"', write).verified
    assert git(repo, "show", "forge/test:run.bat", binary=True) == stored


def test_files_are_checked_out_as_the_attributes_ask_also_when_an_edit_is_undone(run, bench, repo):
    commit(repo, {".gitattributes": "*.bat text eol=crlf\n", "a.bat": "a\n", "b.bat": "b\n"})
    bench.configure(workspace={"frozen_paths": ["a.bat"]})
    calls = [call("shell", command=each) for each in ("rm a.bat; touch b.bat", "cat a.bat b.bat | wc -c")]
    assert run(repo, "test $(wc -c < a.bat) = 3", *calls).verified
    assert bench.results()[1].startswith("6\n")
    assert git(repo, "diff", "--name-only", "trunk", "forge/test") == "calc.py"


@pytest.fixture
def partial_clone(repo, tmp_path):
    def partial_clone(*options):
        commit(repo, {"docs/old": "one"})
        commit(repo, {"docs/old": "two"})
        git(repo, "config", "uploadpack.allowFilter", "true")
        git(tmp_path, "clone", "--filter=blob:none", *options, repo.as_uri(), "partial")
        return tmp_path / "partial"

    return partial_clone


def fetch_as_told(message):
    command = message.split("Fetch them with `")[1].partition("`")[0]
    subprocess.run(command, shell=True, check=True, capture_output=True)


def test_a_blobless_clone_says_what_to_fetch_when_a_check_needs_its_history(run, bench, partial_clone):
    fetch_as_told(run(partial_clone(), "git show HEAD~1").reason)
    assert bench.resume().verified


def test_a_blobless_and_sparse_clone_says_what_to_fetch_before_the_run_begins(run, partial_clone):
    sparse = partial_clone("--sparse")
    with pytest.raises(InfrastructureError) as refusal:
        run(sparse, "test -f docs/old")
    fetch_as_told(str(refusal.value))
    assert run(sparse, "test -f docs/old; git show HEAD~1").verified


def test_ordinary_system_files_are_there_and_no_proxy_is_set(run, repo):
    script = (
        "import getpass, mimetypes, socket, urllib.request, zoneinfo\n"
        "assert urllib.request.getproxies() == {}\n"
        "assert socket.getservbyname('https') == 443 and socket.getprotobyname('tcp') == 6\n"
        "assert socket.gethostbyname(socket.gethostname()) and getpass.getuser()\n"
        "open('/etc/os-release'), open('/var/tmp/x', 'w'), open('/dev/shm/x', 'w')"
    )
    assert run(repo, shlex.join(["python3", "-c", script])).verified
