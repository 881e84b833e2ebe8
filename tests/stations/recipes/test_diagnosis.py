import pytest

from catalog.recipes.commands import check
from contracts.ports.sandbox import Exit
from stations.recipes.diagnosis import why_no_test_ran
from stations.support.checks.runner import CheckOutcome


@pytest.mark.parametrize(
    ("command", "code", "output", "ran"),
    [
        ("pytest", 1, "1 failed in 0.1s", True),
        ("pytest", 1, "ModuleNotFoundError: No module named 'a'\n1 failed, 9 passed in 0.1s", True),
        ("pytest", 2, "ModuleNotFoundError: No module named 'a'\n1 error in 0.1s", False),
        ("pytest", 5, "no tests ran in 0.1s", False),
        ("go test -race ./...", 2, "go: -race requires cgo", False),
        ("make test", 2, "make: tox: No such file or directory\nmake: *** [Makefile:2: test] Error 127", False),
        ("sh test.sh", 1, "", True),
        ("sh test.sh", 0, "", True),
        ("sh test.sh", None, "", False),
    ],
)
def test_tests_that_fail_have_run_and_tests_that_cannot_start_have_not(command, code, output, ran):
    outcome = CheckOutcome(check(command), Exit(code, output, "", 10))
    assert (why_no_test_ran([outcome], are_given=False) is None) == ran
