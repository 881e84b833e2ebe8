from tests.support.repos import CALCULATOR, FIX, commit, git, write_files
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


def test_a_skipped_test_is_shown_in_the_evidence(bench, wire, repo):
    skipped = CALCULATOR["test_calc.py"].replace(
        "    def test_add", "    def test_x(self): pass\n    @unittest.skip('')\n    def test_add"
    )
    wire.play(call("write_file", path="test_calc.py", content=skipped), finish())
    assert bench.run(repo).concerns == ("test_calc.py: skips a test",)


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
