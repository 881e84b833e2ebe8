import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from catalog.recipes.declarations.expressions import holds
from catalog.recipes.declarations.purposes import purpose_of
from tests.support.candidates import candidates, first, scripts
from tests.support.repos import CALCULATOR

CI = ".github/workflows/ci.yml"
COPILOT = ".github/workflows/copilot-setup-steps.yml"
DEVCONTAINER = ".devcontainer/devcontainer.json"
VENV = "python3 -m venv .venv"


def workflow(*steps, name="test", **job):
    steps = [{"run": step} if isinstance(step, str) else step for step in steps]
    return json.dumps({"on": ["push"], "jobs": {name: {"runs-on": "ubuntu-latest", "steps": steps, **job}}})


def test_declarations_come_in_their_order_and_before_detection():
    files = {
        **CALCULATOR,
        COPILOT: workflow("pip install a", name="copilot-setup-steps"),
        DEVCONTAINER: '{"postCreateCommand": "pip install b"}',
        CI: workflow("pip install c", "pytest"),
        "tox.ini": "[testenv]\ncommands = pytest",
    }
    sources = [recipe.sources.get("setup") or recipe.sources["checks"] for recipe in candidates(files).recipes]
    assert [source.split()[0] for source in dict.fromkeys(sources)] == [
        COPILOT,
        DEVCONTAINER,
        CI,
        "tox.ini",
        "detection",
    ]


def test_the_operators_part_replaces_that_part_of_every_candidate():
    found = candidates({**CALCULATOR, CI: workflow("pip install c", "pytest")}, setup=[["make", "deps"]])
    assert {(tuple(scripts(each.setup)), each.sources["setup"]) for each in found.recipes} == {
        (("make deps",), "the settings")
    }
    assert scripts(found.recipes[0].checks) == ["pytest"]


def test_a_job_is_split_into_setup_a_check_and_linters():
    job = workflow(
        {"uses": "actions/checkout@v4"},
        {"uses": "actions/setup-node@v4", "with": {"node-version": "${{ matrix.node }}"}},
        "sudo apt-get install -y libfoo",
        "npm ci",
        "npm run lint",
        {"run": "npm run build\nnpm test", "env": {"MODE": "test"}},
        {"run": "npm run only-there", "if": "runner.os == 'Windows'"},
        "npm publish",
        strategy={"matrix": {"node": ["18", "20"], "os": ["windows-latest", "ubuntu-latest"]}},
    )
    found = candidates({CI: job})
    recipe, without_builds = found.recipes
    assert scripts(without_builds.checks) == ["export MODE=test\nnpm test"]
    assert recipe.toolchain == {"nodejs": "18|20"} and scripts(recipe.setup) == ["npm install"]
    assert scripts(recipe.checks) == ["export MODE=test\nnpm run build\nnpm test"]
    assert [linter.check.name for linter in found.linters] == ["npm run lint"]


def test_python_3_10_is_not_read_as_3_1():
    text = """
        on: push
        jobs:
          test:
            steps:
              - uses: actions/setup-python@v5
                with: {python-version: 3.10}
              - run: pytest
    """
    assert first({CI: text}).toolchain == {"python": "3.10"}


@pytest.mark.parametrize(
    ("steps", "setup", "check"),
    [
        (["pip install .[test]", "pytest"], [VENV, "pip install -e '.[test]'"], "pytest"),
        (["uv run --group dev pytest"], ["uv sync --inexact --group dev"], "pytest"),
        (
            ["pip install tox", "tox"],
            [VENV, "pip install tox", "tox -e py --develop --notest"],
            "tox -e py --develop --skip-pkg-install",
        ),
        (["./test.sh", "git diff --exit-code", "git status"], [], "./test.sh\ngit diff --exit-code"),
        (["pytest || true"], [], "pytest"),
        (["cargo test"], ["cargo fetch"], "cargo test"),
        (["mkdir build\ncd build\ncmake ..\nctest"], [], "mkdir build\ncd build\ncmake ..\nctest"),
    ],
)
def test_a_check_needs_no_network_and_tests_the_checkout(steps, setup, check):
    recipe = first({CI: workflow(*steps)})
    assert (scripts(recipe.setup), scripts(recipe.checks)) == (setup, [check])


@pytest.mark.parametrize(
    ("command", "purpose"),
    [
        ("uv run --locked tox run -e py3.13", "test"),
        ("uv run --locked tox run -e typing", "lint"),
        ("tox -e packaging", "build"),
        ("pytest -v", "test"),
        ("python -m unittest -v", "test"),
        ("ctest -V", "test"),
        ("tox -v", "test"),
        ("node -v", "skip"),
        ("pytest --version", "skip"),
        ("pytest -m 'not e2e' tests/docker tests/deploy", "test"),
        ("PYTHONPATH=. python -m unittest discover -s tests/publish", "test"),
        ("uv run pytest --ignore=tests/e2e --benchmark-skip", "test"),
        ("npm run test:e2e", "unrunnable test"),
        ("docker compose run web pytest", "unrunnable test"),
        ("sudo -E apt-get install -y jest", "skip"),
        ("pip install playwright twine", "install"),
        ("mvn -B verify", "test"),
        ("mvn package -D maven.test.skip=true", "build"),
        ("./scripts/run-tests.sh", "test"),
        ("pnpm lint:fix", "skip"),
        ("pip install pytest-benchmark ruff", "install"),
        ("curl -sSf https://example.com/install | sh", "skip"),
        ("black --check .", "lint"),
    ],
)
def test_a_commands_purpose_is_told_from_its_words(command, purpose):
    assert purpose_of(command) == purpose


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("matrix.os == 'ubuntu-latest' && !matrix.experimental", True),
        ("${{ startsWith(matrix.os, 'windows') || failure() }}", False),
        ("secrets.TOKEN != ''", False),
        ("__import__('os').getpid()", False),
    ],
)
def test_conditions_are_evaluated_without_running_anything(condition, expected):
    assert holds(condition, {"matrix": {"os": "ubuntu-latest"}}) is expected


def test_a_service_whose_image_is_pinned_by_digest_is_started():
    services = {"cache": {"image": f"redis@sha256:{'0' * 64}"}}
    recipe = first({**CALCULATOR, CI: workflow("pytest", services=services)})
    assert ([service.name for service in recipe.services], recipe.toolchain["redis-server"]) == (["cache"], "*")


def test_a_devcontainer_grants_nothing():
    text = """{
        // Comments are allowed here.
        "image": "mcr.microsoft.com/devcontainers/python:1-3.12-bookworm",
        "initializeCommand": "touch on-the-host",
        "mounts": ["source=/,target=/on-the-host,type=bind"], "runArgs": ["--on-the-host"], "privileged": true,
        "containerEnv": {"MODE": "dev", "KEY": "${localEnv:ON_THE_HOST}", "HTTPS_PROXY": "http://on-the-host"},
        "postCreateCommand": {"a": ["pip", "install", "last"], "b": "pip install ${localEnv:ON_THE_HOST}"},
        "onCreateCommand": "pip install first",
    }"""
    recipe = first({**CALCULATOR, DEVCONTAINER: text})
    assert scripts(recipe.setup) == [VENV, "pip install first", "pip install last"]
    assert (recipe.env, recipe.toolchain) == ({"MODE": "dev"}, {"python": "3.12"})
    assert "host" not in recipe.canonical().lower()


def test_a_declaration_names_no_program_for_the_sandbox_to_mount():
    recipe = first({CI: workflow("/opt/private/bin/tool", "aws s3 ls", "pip install a", "pytest")})
    assert len(recipe.setup) == 4 and {"/opt/private/bin/tool", "aws"}.isdisjoint(recipe.programs)


def test_tests_that_are_left_out_are_named():
    (line,) = candidates({CI: workflow("npm test", "npm run test:e2e")}).passed_over
    assert line.startswith("Passed over `npm run test:e2e` in")


def test_declarations_are_not_followed_without_a_sandbox():
    found = candidates({**CALCULATOR, CI: workflow("pytest")}, isolates=False)
    assert {recipe.origin for recipe in found.recipes} == {"detected"} and not found.may_call_agent
    assert found.passed_over == ("Passed over the repository's declarations: they run only in a sandbox",)


def test_a_gitlab_job_has_its_templates_image_and_services():
    text = """
        variables: {POSTGRES_DB: shop, DATABASE_URL: "postgresql://postgres@postgres:5432/shop"}
        .python:
          image: python:3.12-slim
          before_script: [pip install -r requirements.txt]
        unit:
          extends: .python
          services: [postgres:16]
          script: [pytest]
    """
    recipe = first({".gitlab-ci.yml": text})
    assert recipe.toolchain == {"python": "3.12", "postgresql": "16"}
    assert recipe.env["DATABASE_URL"] == "postgresql://postgres@localhost:5432/shop"
    assert [each.name for each in recipe.services] == ["postgres"] and scripts(recipe.checks) == ["pytest"]


def test_pre_commit_hooks_become_linters_at_their_own_release():
    text = """
        repos:
          - repo: https://example.com/ruff-pre-commit
            rev: 0123abcd  # frozen: v0.6.9
            hooks: [{id: ruff-format}, {id: ruff, stages: [manual]}, {id: unknown}]
    """
    (linter,) = candidates({**CALCULATOR, ".pre-commit-config.yaml": text}).linters
    assert linter.setup[0].name == "install ruff==0.6.9"
    assert "--check" in linter.check.argv[-1] and "--check" not in linter.fix.argv[-1]


@pytest.mark.parametrize(
    ("path", "text", "reason"),
    [
        (CI, "jobs: [unclosed", "it is not valid YAML"),
        (CI, "- a list", "it has no jobs"),
        (CI, "[" * 5000, "nested too deeply"),
        (CI, workflow("pytest", services={"queue": {"image": "rabbitmq"}}), "cannot start its service 'queue'"),
        (CI, workflow({"uses": "actions/download-artifact@v4"}, "pytest"), "what another job has built"),
        (CI, workflow({"run": "pytest", "working-directory": "../.."}), "its cwd is not usable"),
        (COPILOT, workflow("pip install a"), "no job called copilot-setup-steps"),
        (DEVCONTAINER, "{", "it is not valid JSON"),
        (DEVCONTAINER, f"[{'1,' * 90_000}1]", "it has over 20,000 characters"),
        (".gitlab-ci.yml", "a: {extends: a, script: [pytest]}", "has over 20 templates"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_declaration_that_cannot_be_followed_is_passed_over_in_one_line(path, text, reason):
    found = candidates({**CALCULATOR, path: text})
    (line,) = found.passed_over
    assert line.startswith(f"Passed over {path}") and reason in line and "\n" not in line
    assert found.recipes[0].origin == "detected"


_KEYS = st.sampled_from(
    [
        "on",
        "jobs",
        "steps",
        "run",
        "uses",
        "with",
        "env",
        "if",
        "strategy",
        "matrix",
        "include",
        "services",
        "image",
        "ports",
        "container",
        "defaults",
        "shell",
        "script",
        "extends",
        "variables",
        "repos",
        "repo",
        "rev",
        "hooks",
        "id",
        "args",
        "entry",
        "language",
        "features",
        "postCreateCommand",
        "containerEnv",
    ]
)
_LEAVES = st.sampled_from(["pytest", "postgres", "local", "system", "ruff", "${{ matrix.env }}", "'", "", "\0", "push"])
_VALUES = st.recursive(_LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_KEYS, inner, max_size=4))


@pytest.mark.slow
@settings(max_examples=150)
@given(st.dictionaries(_KEYS, _VALUES), st.dictionaries(_KEYS, _VALUES))
def test_no_shape_of_declaration_gets_in_the_way_of_detection(outer, inner):
    files = {
        CI: {"jobs": {"test": {"steps": [inner, {"run": "pytest"}], **outer}}},
        ".gitlab-ci.yml": {"test": {"script": "pytest", **inner}, **outer},
        ".pre-commit-config.yaml": {"repos": [{"hooks": [{"id": "ruff", **inner}], **outer}]},
        DEVCONTAINER: outer,
    }
    found = candidates({**CALCULATOR, **{path: json.dumps(value) for path, value in files.items()}})
    assert found.recipes[-1].origin == "detected"
