import pytest

from stations.support.checks.concerns import find_concerns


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
