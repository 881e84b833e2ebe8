"""Guessing a repository's checks and programs from the files of its base commit."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from contracts.checks import Check, Toolchain
from contracts.settings import CheckSettings

BASIC_PROGRAMS = ("cat", "chmod", "cp", "diff", "find", "git", "grep", "head", "ls", "mkdir", "mv", "rm", "tail", "wc")
MAX_TEST_FILES_READ = 20

_PYTHON_TEST = re.compile(r"(^|/)(test[^/]*|[^/]*_test)\.py$")
_MANIFESTS = ("pyproject.toml", "setup.cfg", "tox.ini", "package.json", "Makefile", "makefile", "GNUmakefile")


class _Found(NamedTuple):
    programs: tuple[str, ...]
    argv: tuple[str, ...] = ()
    env: Mapping[str, str] = {}


def files_to_read(paths: Sequence[str]) -> list[str]:
    return [path for path in paths if path in _MANIFESTS] + _python_tests(paths)[:MAX_TEST_FILES_READ]


def choose_toolchain(
    paths: Sequence[str], texts: Mapping[str, str], settings: CheckSettings, given: Sequence[Check] | None = None
) -> Toolchain:
    """Checks come from the command line (`given`), else the settings, else detection."""
    found = [each for detector in _DETECTORS for each in detector(paths, texts)]
    commands = [each.argv for each in found if each.argv]
    # A Makefile's own target knows more than a guess from the language does.
    detected = [argv for argv in commands if argv[0] == "make"] or commands
    if given is not None:
        toolchain = Toolchain(origin="flag" if given else "none", checks=tuple(given))
    elif settings.commands is not None:
        toolchain = Toolchain(origin="settings", checks=settings.commands)
    else:
        toolchain = Toolchain(origin="detected", checks=tuple(map(Check.model_validate, detected)))
    programs = [check.argv[0] for check in toolchain.checks] + [name for each in found for name in each.programs]
    env = {name: value for each in found for name, value in each.env.items()}
    return toolchain.but(programs=tuple(dict.fromkeys([*programs, *BASIC_PROGRAMS])), env=env | dict(settings.env))


def _python_tests(paths: Sequence[str]) -> list[str]:
    return sorted(filter(_PYTHON_TEST.search, paths), key=lambda path: path.count("/"))


def _python(paths: Sequence[str], texts: Mapping[str, str]) -> Iterator[_Found]:
    if not any(path.endswith(".py") for path in paths):
        return
    env = {"PYTHONPATH": "src"} if any(re.fullmatch(r"src/.*\.py", path) for path in paths) else {}
    yield _Found(("python3", "python", "pytest"), _python_check(paths, texts), env)


def _python_check(paths: Sequence[str], texts: Mapping[str, str]) -> tuple[str, ...]:
    tests = _python_tests(paths)
    if not tests:
        return ()
    configured = any(path == "pytest.ini" or path.endswith("conftest.py") for path in paths)
    uses_pytest = re.compile(r"pytest|^(async )?def test", re.MULTILINE)
    python_texts = [text for path, text in texts.items() if path != "package.json"]
    if configured or any(map(uses_pytest.search, python_texts)):
        return ("python3", "-m", "pytest", "-q")
    folder = tests[0].rpartition("/")[0]
    if folder and f"{folder}/__init__.py" not in paths:
        return ("python3", "-m", "unittest", "discover", "-s", folder)
    return ("python3", "-m", "unittest")


def _node(paths: Sequence[str], texts: Mapping[str, str]) -> Iterator[_Found]:
    if "package.json" not in paths:
        return
    manager = "pnpm" if "pnpm-lock.yaml" in paths else "yarn" if "yarn.lock" in paths else "npm"
    try:
        has_tests = "no test specified" not in json.loads(texts["package.json"])["scripts"]["test"]
    except (ValueError, LookupError, TypeError, RecursionError):
        has_tests = False
    yield _Found(("node", manager, "npx"), (manager, "test") if has_tests else ())


def _rust(paths: Sequence[str], texts: Mapping[str, str]) -> Iterator[_Found]:
    if "Cargo.toml" in paths:
        yield _Found(("cargo", "rustc"), ("cargo", "test"))


def _go(paths: Sequence[str], texts: Mapping[str, str]) -> Iterator[_Found]:
    if "go.mod" in paths:
        yield _Found(("go", "gofmt"), ("go", "test", "./..."))


def _make(paths: Sequence[str], texts: Mapping[str, str]) -> Iterator[_Found]:
    for name in ("GNUmakefile", "makefile", "Makefile"):
        if name in texts:
            targets = [each for each in ("test", "check") if re.search(rf"^{each}\s*:(?!=)", texts[name], re.M)]
            yield _Found(("make",), ("make", targets[0]) if targets else ())
            return


_DETECTORS: tuple[Callable[[Sequence[str], Mapping[str, str]], Iterator[_Found]], ...] = (
    _python,
    _node,
    _rust,
    _go,
    _make,
)
