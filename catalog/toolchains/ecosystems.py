"""What each kind of project needs, judging by the files of one folder: its programs, its setup and its check."""

import json
import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

Argv = tuple[str, ...]

PYTHON_TEST = re.compile(r"(^|/)(test[^/]*|[^/]*_test)\.py$")
MAKEFILES = ("GNUmakefile", "makefile", "Makefile")

_VENV = ("python3", "-m", "venv", ".venv")
_PIP_INSTALL = ("python3", "-m", "pip", "install")
_TEST_EXTRAS = ("test", "tests", "testing")
_REQUIREMENTS = re.compile(r"((dev|tests?)[-_/])?requirements([-_/](dev|tests?|testing))?\.txt")
_USES_PYTEST = re.compile(r"pytest|^(async )?def test", re.MULTILINE)


class Folder(NamedTuple):
    paths: Sequence[str]  # relative to the folder
    texts: Mapping[str, str]
    wants_pytest: bool = False  # a check that the operator gave names it


class Needs(NamedTuple):
    programs: tuple[str, ...]
    check: Argv = ()
    setup: tuple[Argv, ...] = ()


class Ecosystem(NamedTuple):
    manifests: tuple[str, ...]
    needs: Callable[[Folder], Needs]


def _python(folder: Folder) -> Needs:
    check = _python_check(folder)
    programs = ("python3", "python", "pytest")
    project = _parsed(tomllib.loads, folder.texts.get("pyproject.toml", ""))
    if "uv.lock" in folder.paths:
        extras = [f"--extra={name}" for name in _for_tests(_extras(project))]
        sync = ("uv", "sync", *_group_options(project), *extras)
        return Needs((*programs, "uv"), check, (sync,))
    if "poetry.lock" in folder.paths or _table(project, "tool", "poetry"):
        return Needs((*programs, "poetry"), check, (_VENV, ("poetry", "lock"), ("poetry", "install", "--all-extras")))
    return Needs(programs, check, _pip_setup(folder, project, needs_pytest=folder.wants_pytest or "pytest" in check))


def _pip_setup(folder: Folder, project: Mapping[str, Any], *, needs_pytest: bool) -> tuple[Argv, ...]:
    wanted = [word for path in sorted(filter(_REQUIREMENTS.fullmatch, folder.paths)) for word in ("-r", path)]
    if "project" in project or "setup.py" in folder.paths:
        # pip only warns of an extra that setup.py turns out not to have.
        extras = _for_tests(_extras(project)) if "project" in project else _TEST_EXTRAS
        wanted += ["-e", f".[{','.join(extras)}]" if extras else "."]
    groups = _group_options(project)
    wanted += groups
    if needs_pytest:
        wanted.append("pytest")
    if not wanted:
        return ()
    upgrade = [(*_PIP_INSTALL, "pip>=25.1")] if groups else []  # the first version with --group
    return (_VENV, *upgrade, (*_PIP_INSTALL, *wanted))


def _group_options(project: Mapping[str, Any]) -> list[str]:
    return [f"--group={name}" for name in _for_tests(_table(project, "dependency-groups"))]


def _python_check(folder: Folder) -> Argv:
    tests = sorted(filter(PYTHON_TEST.search, folder.paths), key=lambda path: path.count("/"))
    if not tests:
        return ()
    configured = any(path == "pytest.ini" or path.endswith("conftest.py") for path in folder.paths)
    if configured or any(
        _USES_PYTEST.search(text) for path, text in folder.texts.items() if not path.endswith(".json")
    ):
        return ("python3", "-m", "pytest", "-q")
    parent = tests[0].rpartition("/")[0]
    if parent and f"{parent}/__init__.py" not in folder.paths:
        return ("python3", "-m", "unittest", "discover", "-s", parent)
    return ("python3", "-m", "unittest")


def _node(folder: Folder) -> Needs:
    package = _parsed(json.loads, folder.texts.get("package.json", ""))
    install = _node_install(folder)
    manager = install[0]
    script = _table(package, "scripts").get("test")
    has_tests = isinstance(script, str) and "no test specified" not in script
    has_dependencies = "pnpm-workspace.yaml" in folder.paths or any(
        package.get(key) for key in ("dependencies", "devDependencies", "workspaces")
    )
    setup = (install,) if has_dependencies else ()
    return Needs(("node", manager, "npx"), (manager, "test") if has_tests else (), setup)


def _node_install(folder: Folder) -> Argv:
    """Never a frozen form such as `npm ci`, because the same command must update the lock file when the agent asks."""
    if "pnpm-lock.yaml" in folder.paths:
        return ("pnpm", "install", "--no-frozen-lockfile")
    if "yarn.lock" in folder.paths:
        return ("yarn", "install")
    return ("npm", "install", "--no-audit", "--no-fund")


def _rust(folder: Folder) -> Needs:
    return Needs(("cargo", "rustc"), check=("cargo", "test", "--no-fail-fast"), setup=(("cargo", "fetch"),))


def _go(folder: Folder) -> Needs:
    return Needs(("go", "gofmt"), check=("go", "test", "./..."), setup=(("go", "mod", "download", "all"),))


def _make(folder: Folder) -> Needs:
    text = next((folder.texts[name] for name in MAKEFILES if name in folder.texts), "")
    targets = [name for name in ("test", "check") if re.search(rf"^{name}\s*:(?!=)", text, re.MULTILINE)]
    return Needs(("make",), ("make", targets[0]) if targets else ())


def _extras(project: Mapping[str, Any]) -> Mapping[str, Any]:
    return _table(project, "project", "optional-dependencies")


def _for_tests(names: Mapping[str, Any]) -> Sequence[str]:
    """The extras or groups that are named for tests, or else the one called `dev`."""
    if found := [name for name in _TEST_EXTRAS if name in names]:
        return found
    return ["dev"] if "dev" in names else []


def _parsed(parse: Callable[[str], Any], text: str) -> Mapping[str, Any]:
    try:
        return _table(parse(text))
    except (ValueError, RecursionError):
        return {}


def _table(value: Any, *keys: str) -> Mapping[str, Any]:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


PYTHON = Ecosystem(("pyproject.toml", "setup.py", "requirements.txt"), _python)
MAKE = Ecosystem(MAKEFILES, _make)
ECOSYSTEMS = (
    PYTHON,
    Ecosystem(("package.json",), _node),
    Ecosystem(("Cargo.toml",), _rust),
    Ecosystem(("go.mod",), _go),
    MAKE,
)
