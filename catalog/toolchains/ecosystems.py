"""What each kind of project needs, told from the files of one folder: its programs, its setup and its check."""

import json
import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

Argv = tuple[str, ...]

PYTHON_TEST = re.compile(r"(^|/)(test[^/]*|[^/]*_test)\.py$")
MAKEFILES = ("GNUmakefile", "makefile", "Makefile")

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
    check, programs = _python_check(folder), ("python3", "python", "pytest")
    project = _parsed(tomllib.loads, folder.texts.get("pyproject.toml", ""))
    pytest = folder.wants_pytest or "pytest" in check
    groups = [f"--group={name}" for name in _for_tests(_table(project, "dependency-groups"))]
    if "uv.lock" in folder.paths:
        return Needs(
            (*programs, "uv"),
            check,
            (("uv", "sync", *groups, *(f"--extra={name}" for name in _for_tests(_extras(project)))),),
        )
    venv = ("python3", "-m", "venv", ".venv")
    if "poetry.lock" in folder.paths or _table(project, "tool", "poetry"):
        return Needs((*programs, "poetry"), check, (venv, ("poetry", "lock"), ("poetry", "install", "--all-extras")))
    wanted = [word for path in sorted(filter(_REQUIREMENTS.fullmatch, folder.paths)) for word in ("-r", path)]
    if "project" in project or "setup.py" in folder.paths:
        # pip only warns of an extra that setup.py turns out not to have.
        extras = _for_tests(_extras(project)) if "project" in project else ["test", "tests", "testing"]
        wanted += ["-e", f".[{','.join(extras)}]" if extras else "."]
    wanted += [*groups, *(["pytest"] if pytest else [])]
    install = ("python3", "-m", "pip", "install")
    upgrade = [(*install, "pip>=25.1")] if groups else []
    return Needs(programs, check, (venv, *upgrade, (*install, *wanted)) if wanted else ())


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
    manager, *options = ("npm", "--no-audit", "--no-fund")
    if "pnpm-lock.yaml" in folder.paths:
        manager, *options = ("pnpm", "--no-frozen-lockfile")
    elif "yarn.lock" in folder.paths:
        manager, options = "yarn", []
    script = _table(package, "scripts").get("test")
    has_tests = isinstance(script, str) and "no test specified" not in script
    has_dependencies = "pnpm-workspace.yaml" in folder.paths or any(
        package.get(key) for key in ("dependencies", "devDependencies", "workspaces")
    )
    # Not the frozen forms, such as `npm ci`: the same command must update the lock file when the agent asks.
    setup = ((manager, "install", *options),) if has_dependencies else ()
    return Needs(("node", manager, "npx"), (manager, "test") if has_tests else (), setup)


def _make(folder: Folder) -> Needs:
    text = next((folder.texts[name] for name in MAKEFILES if name in folder.texts), "")
    targets = [name for name in ("test", "check") if re.search(rf"^{name}\s*:(?!=)", text, re.MULTILINE)]
    return Needs(("make",), ("make", targets[0]) if targets else ())


def _extras(project: Mapping[str, Any]) -> Mapping[str, Any]:
    return _table(project, "project", "optional-dependencies")


def _for_tests(names: Mapping[str, Any]) -> list[str]:
    return [name for name in ("test", "tests", "testing") if name in names] or [
        name for name in ("dev",) if name in names
    ]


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
    Ecosystem(
        ("Cargo.toml",), lambda _: Needs(("cargo", "rustc"), ("cargo", "test", "--no-fail-fast"), (("cargo", "fetch"),))
    ),
    Ecosystem(
        ("go.mod",), lambda _: Needs(("go", "gofmt"), ("go", "test", "./..."), (("go", "mod", "download", "all"),))
    ),
    MAKE,
)
