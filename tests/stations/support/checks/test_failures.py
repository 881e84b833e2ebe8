import pytest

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
