from tests.support.repos import CALCULATOR, FIX, commit, forge_branches, git
from tests.support.wire import call, finish, last_text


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
    program.parent.mkdir()
    bench.configure(
        checks={"commands": [[str(program)]]},
        sandbox={"read_only_paths": [str(program.parent)]},
        limits={"max_repair_turns": 0},
    )
    wire.play(FIX, finish())
    assert bench.run(repo).pause == "infrastructure"
    program.write_text("#!/bin/sh\n")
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
