import pytest

from stations.support.checks.concerns import find_concerns
from stations.support.checks.failures import derive


@pytest.mark.parametrize(
    ("output", "failures", "broken"),
    [
        ("FAILED t.py::test_a[1 2] - assert 1 == 2\nERROR t.py::test_b", {"t.py::test_a[1 2]", "t.py::test_b"}, False),
        ("ERROR t.py - SyntaxError", {"t.py"}, True),
        ("FAIL: test_a (t.T.test_a)", {"test_a (t.T.test_a)"}, False),
        ("test sum::adds ... FAILED", {"sum::adds"}, False),
        ("error[E0425]: cannot find value `x`", {"error[E0425]: cannot find value `x`"}, True),
        ("    --- FAIL: TestAdd/zero (0.00s)", {"TestAdd/zero"}, False),
        ("not ok 2 - adds\n✖ rounds (1.25ms)\n✖ failing tests:", {"adds", "rounds"}, False),
        ("a.ts(3,1): error TS2322: no\nb.py:9: error: no", {"a.ts error TS2322: no", "b.py error: no"}, False),
    ],
)
def test_failures_are_named(output, failures, broken):
    assert derive(output) == (failures, broken)


def test_unknown_output_is_told_apart_by_its_words_not_its_timings():
    assert derive("boom at 0x7f3a in 1.2s") == derive("boom at 0x99ff in 30.7s") != derive("bang at 0x7f3a in 1.2s")


@pytest.mark.parametrize(
    ("path", "hunk", "concerns"),
    [
        ("tests/test_a.py", "-def test_x():\n-    assert f()", ("tests/test_a.py: removes test_x",)),
        ("tests/test_a.py", "+@pytest.mark.skip", ("tests/test_a.py: skips a test",)),
        ("a b.test.js", "-it('adds', f)\n+it.skip('adds', f)", ("a b.test.js: skips a test",)),
        ("test_a.py", "-    assert f() == 5\n+    assert True", ("test_a.py: changes or removes an assertion",)),
        ("Makefile", "+test: ; true", ("Makefile: changes how the checks run",)),
        ("tests/test_a.py", "+def test_y():\n+    assert g()", ()),
        ("app.py", "-    assert x", ()),
    ],
)
def test_weakened_checks_are_noticed(path, hunk, concerns):
    assert find_concerns(f"diff --git a/{path} b/{path}\n--- a\n+++ b\n@@ -1 +1 @@\n{hunk}\n") == concerns
