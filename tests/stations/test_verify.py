from tests.support.repos import CALCULATOR, FIX, FIXED, commit, forge_branches, git, write_files
from tests.support.wire import call, finish, last_text

UNDELIVERED = """
implement = { uses = "implement", next = "verify" }
verify = { uses = "verify", next = "end" }
"""


def attempt(body):
    return call("write_file", path="calc.py", content=f"def add(a, b):\n    return {body}\n"), finish(
        summary=f"Tried {body}."
    )


def test_a_models_claim_is_not_evidence(bench, wire, repo):
    wire.play(*attempt("0"), FIX, finish())
    assert bench.run(repo).verified
    assert "0 != 5" in last_text(wire.requests[2]) and "a + b" in git(repo, "show", "forge/test:calc.py")


def test_strategies_really_differ_and_exhaustion_keeps_the_latest_and_the_best(bench, wire, repo):
    bench.configure(agents={"implementer": {"stronger_model": "strong"}})
    wire.play(*attempt("0"), *attempt("1 +"), *attempt("2 +"), *attempt("3 +"), *attempt("4 +"))
    status = bench.run(repo)
    targeted, again, diagnose, rethink = wire.requests[2::2]
    assert "smallest correction" in last_text(targeted) and again["messages"][:2] == targeted["messages"]
    assert len(diagnose["messages"]) == 2 and "+    return 2 +" in last_text(diagnose)
    assert rethink["model"] == "strong" and "+    return 0" in last_text(rethink) and "Tried 3 +." in last_text(rethink)
    assert (status.pause, status.verified, forge_branches(repo)) == ("repair_exhausted", False, [])
    assert "return 4 +" in bench.artifact("latest-diff") and "SyntaxError" in bench.artifact("latest-evidence")
    assert "return 0" in bench.artifact("best-diff") and "0 != 5" in bench.artifact("best-evidence")

    wire.play(FIX, finish())
    assert bench.resume("Use the plus operator.").verified
    assert "Use the plus operator." in last_text(wire.requests[-2])


def test_an_infrastructure_error_costs_no_attempt(bench, wire, repo, tmp_path):
    program = tmp_path / "sdk/check"
    write_files(tmp_path, {"sdk/check": "#!/bin/sh\n"})
    program.chmod(0o755)
    bench.configure(
        checks={"commands": [[str(program)]]},
        sandbox={"read_only_paths": [str(program.parent)]},
        limits={"max_repair_turns": 0},
    )
    wire.play(FIX, finish())
    bench.start(repo)
    bench.step()
    program.chmod(0o644)
    assert bench.drive().pause == "infrastructure"
    program.chmod(0o755)
    assert (bench.resume().verified, len(wire.requests)) == (True, 2)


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


def test_a_skipped_test_is_shown_in_the_evidence(bench, wire, repo):
    skipped = CALCULATOR["test_calc.py"].replace(
        "    def test_add", "    def test_x(self): pass\n    @unittest.skip('')\n    def test_add"
    )
    wire.play(call("write_file", path="test_calc.py", content=skipped), finish())
    assert bench.run(repo).concerns == ("test_calc.py: skips a test",)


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


def test_a_waiver_covers_the_failures_that_were_shown_and_no_other(bench, wire, repo):
    old = "import unittest\nclass T(unittest.TestCase):\n    def test_old(self): self.fail()\n"
    commit(repo, {"test_old.py": old})
    again = 'again = { uses = "implement", next = "verify2" }\nverify2 = { uses = "verify", next = "end" }'
    wire.play(FIX, finish(), finish("blocked", "test_old is unrelated."))
    status = bench.run(repo, UNDELIVERED.replace('next = "end"', 'next = "again"') + again)
    assert "failed before the change too" in last_text(wire.requests[2]) and "test_old" in last_text(wire.requests[0])
    assert (status.waivable, "before the change too:" in status.reason) == (("python3 -m unittest",), True)
    assert bench.command("waive", check="another").status == "awaiting_intervention"
    wire.play(*attempt("0"), FIX, finish())
    (check,) = bench.command("waive", check="python3 -m unittest", text="Known.").checks
    assert (check.passed, check.waiver.actor, check.waiver.failures) == (
        False,
        "tester",
        ("test_old (test_old.T.test_old)",),
    )
    assert "0 != 5" in last_text(wire.requests[5])


def test_a_check_that_the_change_made_unrunnable_goes_to_repair_and_is_flagged(bench, wire, repo):
    write_files(repo, {"run.sh": "#!/bin/sh\n"})
    (repo / "run.sh").chmod(0o755)
    commit(repo)
    bench.configure(checks={"commands": [["./run.sh"]]})
    wire.play(call("write_file", path="run.sh", content="#!/bin/absent\n"), finish())
    wire.play(call("write_file", path="run.sh", content="#!/bin/sh\nexit 0\n"), finish())
    assert bench.run(repo).concerns == ("run.sh: changes how the checks run",)


def test_what_a_repairer_left_when_it_gave_up_is_judged_and_told(bench, wire, repo):
    wire.play(*attempt("0"), FIX, finish("error", "Used plus."))
    assert bench.run(repo).summary == "Tried 0.\n\nThen repaired: Used plus."


def test_undoing_the_whole_change_is_no_repair(bench, wire, repo):
    commit(repo, {"calc.py": FIXED})
    wire.play(*attempt("0"), FIX, finish(), *attempt("b + a"))
    assert bench.run(repo).branch and "has been undone" in last_text(wire.requests[4])


def test_one_check_cannot_leave_a_file_for_the_next(bench, wire, repo):
    bench.configure(checks={"commands": [["touch", "made"], ["ls", "made"]]}, limits={"max_repair_turns": 0})
    wire.play(FIX, finish())
    assert bench.run(repo).waivable == ("ls made",)


def test_a_new_failure_is_never_hidden_behind_old_ones(bench, wire, repo):
    old = "".join(f"    def test_a{number}(self): self.fail()\n" for number in range(11))
    commit(repo, {"calc.py": FIXED, "test_a.py": f"import unittest\nclass T(unittest.TestCase):\n{old}"})
    bench.configure(limits={"max_repair_turns": 0})
    wire.play(*attempt("0"))
    assert "Failing since the change:\n  python3 -m unittest: test_add " in bench.run(repo).reason
