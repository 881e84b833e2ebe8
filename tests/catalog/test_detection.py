import pytest

from catalog.detection import choose_toolchain
from contracts.settings import CheckSettings
from tests.support.repos import CALCULATOR


def detect(files, **settings):
    return choose_toolchain(list(files), files, CheckSettings(**settings))


@pytest.mark.parametrize(
    ("files", "commands"),
    [
        (CALCULATOR, ["python3 -m unittest"]),
        ({"tests/test_a.py": "import unittest"}, ["python3 -m unittest discover -s tests"]),
        ({"tests/test_a.py": "def test_a(): ..."}, ["python3 -m pytest -q"]),
        ({"package.json": '{"scripts": {"test": "node --test"}}', "pnpm-lock.yaml": ""}, ["pnpm test"]),
        ({"package.json": '{"scripts": {"test": "echo \\"Error: no test specified\\""}}'}, []),
        ({"package.json": "[not json"}, []),
        ({"Cargo.toml": "", "go.mod": ""}, ["cargo test", "go test ./..."]),
        ({**CALCULATOR, "Makefile": "check:\n\ttrue\n"}, ["make check"]),
        ({"main.py": "", "Makefile": "test := 1\n"}, []),
    ],
)
def test_checks_are_detected(files, commands):
    assert [check.name for check in detect(files).checks] == commands


def test_settings_win_and_their_program_is_allowed():
    toolchain = detect(CALCULATOR, commands=[["tox"]])
    assert [check.argv for check in toolchain.checks] == [("tox",)]
    assert {"tox", "python3", "git"} <= set(toolchain.programs)
