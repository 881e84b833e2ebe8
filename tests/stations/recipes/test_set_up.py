"""A run settles its recipe on the base commit, before the implementer's first call."""

import json

import pytest

from tests.support.repos import CALCULATOR, FIX, FIXED, commit, git, make_repo
from tests.support.wire import call, finish, last_text

CI = ".github/workflows/ci.yml"
# Nothing but an agent can tell that the tests need a generated module, and how they are started.
UNUSUAL = {
    "calc.py": FIXED,
    "generate": "echo 'EXPECTED = 5' > expected.py\n",
    ".gitignore": "expected.py\n__pycache__\n",
    "spec/adding.py": "import calc, expected\nassert calc.add(2, 3) == expected.EXPECTED\n",
}
RECIPE = {"setup": ["sh generate"], "checks": ["python3 -m spec.adding"]}
EDIT = call("write_file", path="notes.txt", content="a note\n")


def ci(*commands):
    return {CI: json.dumps({"on": "push", "jobs": {"test": {"steps": [{"run": each} for each in commands]}}})}


def check_names(status):
    return [check.name for check in status.checks]


def test_a_candidate_that_runs_no_test_is_passed_over_for_the_next(bench, wire, tmp_path):
    files = {**CALCULATOR, **ci("./missing/test.sh"), "Makefile": "test:\n\tnot-installed\n"}
    wire.play(FIX, finish())
    status = bench.run(make_repo(tmp_path / "repo", files))
    assert status.verified and check_names(status) == ["python3 -m unittest"]
    assert len([note for note in bench.notes() if note.startswith("Not adopted")]) == 2
    assert len([note for note in bench.notes() if note == "Running python3 -m unittest"]) == 2  # the base, the change


@pytest.mark.parametrize("code", [FIXED, CALCULATOR["calc.py"]], ids=["passing", "failing"])
def test_a_check_that_cannot_fail_is_not_adopted(bench, wire, tmp_path, code):
    files = {**CALCULATOR, "calc.py": code, "Makefile": "test:\n\t-python3 -m unittest\n"}
    bench.start(make_repo(tmp_path / "repo", files))
    assert "Not adopted: Its checks exit with 0 even when tests fail." in bench.notes()
    assert [check.name for check in bench.state.authority.recipe.checks] == ["python3 -m unittest"]


def test_a_declared_job_is_read_from_the_base_commit_and_sees_no_proxy(bench, wire, tmp_path):
    job = ci("bash bootstrap.sh", 'test -z "$https_proxy$HTTP_PROXY" && python3 -m unittest -v')
    files = {**CALCULATOR, **job, "bootstrap.sh": "echo 'FIVE = 5' > five.py\n"}
    files["test_calc.py"] = "import five\n" + files["test_calc.py"]
    repo = make_repo(tmp_path / "repo", files)
    (repo / CI).write_text(ci("true test")[CI])
    wire.play(FIX, finish())
    status = bench.run(repo)
    assert status.verified and check_names(status)[0].endswith("python3 -m unittest -v")
    assert git(repo, "diff", "--name-only", "trunk", status.branch) == "calc.py"


def test_a_linter_becomes_a_check_only_if_it_passes_on_the_base(bench, wire, tmp_path):
    linters = {"lint.sh": "! grep -q TODO calc.py\n", "style.sh": "exit 1\n"}
    files = {**CALCULATOR, **linters, **ci("sh lint.sh", "sh style.sh", "python3 -m unittest")}
    wire.play(FIX, finish())
    status = bench.run(make_repo(tmp_path / "repo", files))
    assert status.verified and check_names(status) == ["python3 -m unittest", "sh lint.sh"]


def test_the_agents_recipe_is_replayed_and_stored(bench, wire, tmp_path):
    repo = make_repo(tmp_path / "repo", UNUSUAL)
    wire.play(call("shell", command="sh generate"), finish(checks=RECIPE["checks"]), finish(**RECIPE), EDIT, finish())
    status = bench.run(repo)
    assert status.verified and check_names(status) == RECIPE["checks"]
    assert "No module named 'expected'" in wire.requests[2]["messages"][-2]["content"]

    commit(repo, {"calc.py": f"{FIXED}# A later commit.\n"})
    wire.play(EDIT, finish())
    assert bench.run(repo, run_id="0" * 32).verified and len(wire.requests) == 7


@pytest.mark.parametrize(
    ("recipe", "objection"),
    [
        ({"checks": ["echo 3 passed in 0.1s"]}, "same result when the code is broken"),
        ({"checks": ["python3 -m unittest"]}, "ran no test"),
        ({**RECIPE, "setup": ["sh generate", "echo >> calc.py"]}, "It edits tracked files: calc.py"),
        ({**RECIPE, "toolchain": ["../python"]}, "is not valid"),
    ],
)
def test_a_recipe_that_proves_nothing_is_refused(bench, wire, tmp_path, recipe, objection):
    wire.play(finish(**recipe), finish("blocked", "It needs a licence."))
    status = bench.run(make_repo(tmp_path / "repo", UNUSUAL))
    assert objection in last_text(wire.requests[1])
    assert status.status == "awaiting_intervention" and "It needs a licence." in status.reason


def test_the_agent_has_a_budget_of_its_own(bench, wire, tmp_path):
    bench.configure(limits={"max_setup_turns": 2})
    wire.play(call("shell", command="ls"), call("shell", command="pwd"))
    status = bench.run(make_repo(tmp_path / "repo", UNUSUAL))
    assert "it spent its budget, in 2 turns" in status.reason and len(wire.requests) == 2


def test_a_run_whose_tests_cannot_start_pauses_unpaid_and_a_resume_goes_on_to_repair_them(bench, wire, tmp_path):
    bench.configure(limits={"max_setup_turns": 0})
    repo = make_repo(tmp_path / "repo", {**CALCULATOR, "calc.py": "import lost\n"})
    bench.configure(checks={"commands": [["python3", "-m", "unittest"]]})
    status = bench.run(repo)
    assert status.status == "awaiting_intervention" and not wire.requests
    assert "No module named 'lost'" in status.reason and "--check" in status.reason
    wire.play(FIX, finish())
    assert bench.resume().verified


def test_a_resume_does_not_go_on_with_a_check_that_cannot_fail(bench, wire, tmp_path):
    bench.configure(limits={"max_setup_turns": 0})
    repo = make_repo(tmp_path / "repo", {"Makefile": "test:\n\t@echo '1 failed, 1 passed in 0.1s'\n"})
    assert "exit with 0 even when tests fail" in bench.run(repo).reason
    assert bench.resume().pause == "environment" and not wire.requests
