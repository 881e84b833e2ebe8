"""Chooses a repository's checks, setup and programs from the settings and the files of its base commit."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from catalog.toolchains.ecosystems import ECOSYSTEMS, MAKE, PYTHON, PYTHON_TEST, Ecosystem, Folder, Needs
from contracts.checks import Check, Invocation, Toolchain
from contracts.settings.workbench import CheckSettings

BASIC_PROGRAMS = (
    *("cat", "chmod", "cp", "diff", "find", "git", "grep", "head"),
    *("ls", "mkdir", "mv", "rm", "sed", "sort", "tail", "wc"),
)
MAX_PROJECTS = 12  # of one ecosystem
MAX_PROJECT_DEPTH = 2
MAX_TEST_FILES_READ = 10  # for each project
SETUP_TIMEOUT_MS = 1_800_000

_NOT_A_PROJECT = re.compile(
    r"(^|/)(\.|(docs?|examples?|samples?|tests?|testdata|fixtures|benchmarks?|vendor|third_party|node_modules)/)"
)


def files_to_read(paths: Sequence[str]) -> list[str]:
    wanted = []
    for ecosystem, prefix in _projects(paths):
        wanted += [prefix + name for name in (*ecosystem.manifests, "setup.cfg", "tox.ini")]
        tests = [path for path in paths if ecosystem is PYTHON and path.startswith(prefix) and PYTHON_TEST.search(path)]
        wanted += tests[:MAX_TEST_FILES_READ]
    return sorted(set(wanted) & set(paths))


def choose_toolchain(
    paths: Sequence[str], texts: Mapping[str, str], settings: CheckSettings, given: Sequence[Check] | None = None
) -> Toolchain:
    """Checks come from the command line (`given`), else the settings, else detection."""
    chosen = settings.commands if given is None else tuple(given)
    wants_pytest = any("pytest" in check.argv for check in chosen or ())
    found = [
        (prefix, ecosystem.needs(_folder(prefix, paths, texts, wants_pytest))) for ecosystem, prefix in _projects(paths)
    ]
    setup = [
        Invocation.model_validate({"argv": argv, "cwd": prefix.rstrip("/") or ".", "timeout_ms": SETUP_TIMEOUT_MS})
        for prefix, needs in found
        for argv in needs.setup
    ]
    toolchain = Toolchain(
        origin=_origin(settings, given),
        checks=_checks(found) if chosen is None else chosen,
        setup=tuple(setup) if settings.setup is None else settings.setup,
        fix=settings.fix,
        services=settings.services,
        env={**_detected_env(paths), **settings.env},
    )
    commands = [each.argv for each in (*toolchain.checks, *toolchain.fix, *toolchain.setup)]
    programs = [argv[0] for argv in commands] + [name for _, needs in found for name in needs.programs]
    return toolchain.but(programs=tuple(dict.fromkeys([*programs, *BASIC_PROGRAMS])))


def _origin(settings: CheckSettings, given: Sequence[Check] | None) -> Literal["flag", "settings", "detected", "none"]:
    if given is not None:
        return "flag" if given else "none"
    return "detected" if settings.commands is None else "settings"


def _detected_env(paths: Sequence[str]) -> dict[str, str]:
    """Python code under `src/` that setup cannot install has to be on the path."""
    has_src = any(re.fullmatch(r"src/.*\.py", path) for path in paths)
    is_installable = "pyproject.toml" in paths or "setup.py" in paths
    return {"PYTHONPATH": "src"} if has_src and not is_installable else {}


def _projects(paths: Sequence[str]) -> Iterator[tuple[Ecosystem, str]]:
    """Each outermost folder with a manifest, as a prefix of paths. A workspace's members are covered by its root."""
    shallow = [path for path in paths if path.count("/") <= MAX_PROJECT_DEPTH and not _NOT_A_PROJECT.search(path)]
    names = {path: path.rpartition("/")[2] for path in shallow}
    for ecosystem in ECOSYSTEMS:
        prefixes = {path.removesuffix(name) for path, name in names.items() if name in ecosystem.manifests}
        outermost = [
            each for each in sorted(prefixes) if not any(each != other and each.startswith(other) for other in prefixes)
        ]
        if ecosystem is PYTHON and not outermost and any(path.endswith(".py") for path in paths):
            outermost = [""]
        yield from ((ecosystem, prefix) for prefix in outermost[:MAX_PROJECTS] if not (prefix and ecosystem is MAKE))


def _folder(prefix: str, paths: Sequence[str], texts: Mapping[str, str], wants_pytest: bool) -> Folder:
    inside = {path.removeprefix(prefix): text for path, text in texts.items() if path.startswith(prefix)}
    return Folder([path.removeprefix(prefix) for path in paths if path.startswith(prefix)], inside, wants_pytest)


def _checks(found: Sequence[tuple[str, Needs]]) -> tuple[Check, ...]:
    checks = [
        Check.model_validate(
            {"argv": needs.check, "cwd": prefix.rstrip("/") or ".", "paths": [f"/{prefix}"] if prefix else []}
        )
        for prefix, needs in found
        if needs.check
    ]
    # A Makefile's own target is preferred to a command that was guessed from the language.
    return tuple([check for check in checks if check.argv[0] == "make"] or checks)
