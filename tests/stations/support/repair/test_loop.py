import pytest

from tests.support.repos import FIX, FIXED, commit, forge_branches, write_files
from tests.support.wire import call, finish, last_text

pytestmark = pytest.mark.slow


def attempt(body):
    return call("write_file", path="calc.py", content=f"def add(a, b):\n    return {body}\n"), finish(
        summary=f"Tried {body}."
    )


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


def test_what_a_repairer_left_when_it_gave_up_is_judged_and_told(bench, wire, repo):
    wire.play(*attempt("0"), FIX, finish("error", "Used plus."))
    assert bench.run(repo).summary == "Tried 0.\n\nThen repaired: Used plus."


def test_undoing_the_whole_change_is_no_repair(bench, wire, repo):
    commit(repo, {"calc.py": FIXED})
    wire.play(*attempt("0"), FIX, finish(), *attempt("b + a"))
    assert bench.run(repo).branch and "has been undone" in last_text(wire.requests[4])


def test_a_new_failure_is_never_hidden_behind_old_ones(bench, wire, repo):
    old = "".join(f"    def test_a{number}(self): self.fail()\n" for number in range(11))
    commit(repo, {"calc.py": FIXED, "test_a.py": f"import unittest\nclass T(unittest.TestCase):\n{old}"})
    bench.configure(limits={"max_repair_turns": 0})
    wire.play(*attempt("0"))
    assert "Failing since the change:\n  python3 -m unittest: test_calc.py::AddTest::test_add" in bench.run(repo).reason
