import pytest

from catalog.toolchains.detection import choose_toolchain
from contracts.settings.workbench import CheckSettings
from tests.support.repos import CALCULATOR

VENV, PIP = "python3 -m venv .venv", "python3 -m pip install"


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
        ({"Cargo.toml": "", "go.mod": ""}, ["cargo test --no-fail-fast", "go test ./..."]),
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


@pytest.mark.parametrize(
    ("files", "setup"),
    [
        (CALCULATOR, []),
        (
            {"pyproject.toml": "[project.optional-dependencies]\ntest = []\ndocs = []", "uv.lock": ""},
            ["uv sync --extra=test"],
        ),
        ({"pyproject.toml": "[tool.poetry]\nname = 'x'"}, [VENV, "poetry lock", "poetry install --all-extras"]),
        (
            {"requirements.txt": "", "requirements/docs.txt": "", "test_a.py": "def test_a(): ..."},
            [VENV, f"{PIP} -r requirements.txt pytest"],
        ),
        (
            {"pyproject.toml": "[project]\n[dependency-groups]\ndev = []"},
            [VENV, f"{PIP} 'pip>=25.1'", f"{PIP} -e . --group=dev"],
        ),
        ({"package.json": '{"dependencies": {"a": "1"}}'}, ["npm install --no-audit --no-fund"]),
        ({"package.json": '{"dependencies": {"a": "1"}}', "pnpm-lock.yaml": ""}, ["pnpm install --no-frozen-lockfile"]),
        ({"Cargo.toml": "", "crates/a/Cargo.toml": "", "go.mod": ""}, ["cargo fetch", "go mod download all"]),
    ],
)
def test_setup_is_detected(files, setup):
    assert [step.name for step in detect(files).setup] == setup


def test_each_project_of_a_monorepo_gets_its_own_check():
    package = '{"scripts": {"test": "tsc"}}'
    files = {
        "api/requirements.txt": "",
        "api/test_a.py": "",
        "packages/web/package.json": package,
        "examples/x/package.json": package,
    }
    assert [(check.name, check.paths) for check in detect(files).checks] == [
        ("api: python3 -m unittest", ("/api/",)),
        ("packages/web: npm test", ("/packages/web/",)),
    ]
