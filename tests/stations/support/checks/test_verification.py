from tests.support.repos import FIX, commit, git
from tests.support.wire import call, finish

UNDELIVERED = """
implement = { uses = "implement", next = "verify" }
verify = { uses = "verify", next = "end" }
"""


def attempt(body):
    return call("write_file", path="calc.py", content=f"def add(a, b):\n    return {body}\n"), finish(
        summary=f"Tried {body}."
    )


def test_checks_see_only_the_tree_that_is_delivered(bench, wire, repo):
    commit(repo, {".gitignore": "helper.py\n"})
    bench.configure(limits={"max_repair_turns": 0})
    helper = call("write_file", path="helper.py", content="def add(a, b): return a + b")
    wire.play(helper, call("write_file", path="calc.py", content="from helper import add"), finish())
    assert bench.run(repo).pause == "repair_exhausted"
    assert "Will not be delivered: helper.py" in bench.results()[0]


def test_one_check_cannot_change_the_tree_for_the_next(bench, wire, repo):
    commands = [["sed", "-i", "s/0/a + b/", "calc.py"], ["python3", "-m", "unittest"]]
    bench.configure(checks={"commands": commands}, limits={"max_repair_turns": 0})
    wire.play(*attempt("0"))
    assert bench.run(repo).pause == "repair_exhausted"


def test_a_timeout_and_a_run_of_no_tests_are_not_passes(bench, wire, repo):
    commands = [{"argv": ["sleep", "600"], "timeout_ms": 200}, ["python3", "-m", "unittest"]]
    bench.configure(checks={"commands": commands}, limits={"max_repair_turns": 0})
    wire.play(call("run_command", argv=["rm", "test_calc.py"]), finish())
    bench.run(repo)
    assert all(words in bench.artifact("latest-evidence") for words in ("at its deadline", "found no test"))


def test_a_change_runs_the_checks_it_touches_or_all_if_a_path_belongs_to_none(bench, wire, repo):
    commit(repo, {"web/app.js": ""})
    commands = [
        {"name": "python", "argv": ["python3", "-m", "unittest"], "paths": ["*.py"]},
        {"name": "web", "argv": ["ls", "app.js"], "cwd": "web", "paths": ["web/"]},
    ]
    bench.configure(checks={"commands": commands})
    wire.play(FIX, finish())
    assert [check.name for check in bench.run(repo, UNDELIVERED).checks] == ["python"]
    wire.play(FIX, call("write_file", path="shared.json", content="{}"), finish())
    assert [check.name for check in bench.run(repo, UNDELIVERED).checks] == ["python", "web"]


def test_formatters_run_before_verification_and_cost_no_model_call(bench, wire, repo):
    bench.configure(
        checks={"fix": [["sed", "-i", "s/a+b/a + b/", "calc.py"]], "commands": [["grep", "a + b", "calc.py"]]}
    )
    wire.play(*attempt("a+b"))
    assert (bench.run(repo).verified, len(wire.requests)) == (True, 2)
    assert git(repo, "show", "forge/test:calc.py").endswith("a + b")


def test_a_failure_is_rerun_once_to_tell_a_flaky_check(bench, wire, repo, site):
    fetch = ["python3", "-c", f"import urllib.request as u; u.urlopen('{site.url}')"]
    bench.configure(checks={"commands": [fetch]}, sandbox={"allowed_hosts": [site.authority]})
    site.pages["/"] = lambda: None if len(site.requests) == 2 else b"up"
    wire.play(FIX, finish())
    (check,) = bench.run(repo).checks
    assert (check.passed, check.flaky, len(wire.requests), len(site.requests)) == (True, True, 2, 3)


def test_one_check_cannot_leave_a_file_for_the_next(bench, wire, repo):
    bench.configure(checks={"commands": [["touch", "made"], ["ls", "made"]]}, limits={"max_repair_turns": 0})
    wire.play(FIX, finish())
    assert bench.run(repo).waivable == ("ls made",)
