"""Finds signs in a diff that it weakens the checks, such as a removed or skipped test."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from common.text import one_line
from contracts.checks import Check

MAX_CONCERNS = 20

TEST_FILE = re.compile(
    r"(^|/)([Tt]ests?|__tests__|spec|[\w.]+\.Tests?)/|(^|/)(test_[^/]*|tests\.py)$|[._](test|spec)s?\.\w+$"
)
_TEST = re.compile(
    r"""\bdef\ (test\w*) | \bfunc\ (Test\w+) | \b(?:it|test)(?:\.\w+)?\(\s*["'`](.+?)["'`] | \bfn\ (\w+)\(\)""",
    re.VERBOSE,
)
_SKIP = re.compile(
    r"\b(skip(If|Unless|if|Test)?|xfail|expectedFailure|Skip(f|Now)?|xit|xdescribe)\s*\(|"
    r"@\S*\b(skip|xfail|expectedFailure)\b|#\[ignore|\b(it|test|describe)\.(skip|only|todo)\b"
)
_CHECK_CONFIGURATION = re.compile(r"(^|/)(conftest\.py|pytest\.ini|tox\.ini|Makefile|(jest|vitest)\.config\.\w+)$")


def find_concerns(diff: str, checks: Sequence[Check] = ()) -> tuple[str, ...]:
    sections = sections_of(diff)
    tests_added = {name for _, section in sections for name in _tests(_lines(section, "+"))}
    programs = _check_programs(checks)
    found = [concern for path, section in sections for concern in _of_file(path, section, tests_added, programs)]
    return tuple(one_line(concern, 200) for concern in found[:MAX_CONCERNS])


def added_by_file(diff: str) -> dict[str, str]:
    return {path: _lines(section, "+", max_chars=None) for path, section in sections_of(diff)}


def sections_of(diff: str) -> list[tuple[str, str]]:
    return [(_path(section), section) for section in re.split(r"^diff --git ", diff, flags=re.MULTILINE)[1:]]


def _of_file(path: str, section: str, tests_added: set[str], programs: set[str]) -> Iterator[str]:
    removed = _lines(section, "-")
    added = _lines(section, "+")
    if "[secret]" in added:
        yield f"{path}: has [secret] where the value of a secret was hidden from the model"
    is_check_program = path in programs and not TEST_FILE.search(path)
    changes_test_script = path.endswith("package.json") and '"test"' in removed
    if is_check_program or changes_test_script or _CHECK_CONFIGURATION.search(path):
        yield f"{path}: changes how the checks run"
    if not TEST_FILE.search(path) and "#[test]" not in section:
        return
    if gone := sorted(_tests(removed) - tests_added):
        yield f"{path}: removes {', '.join(gone)}"
    elif re.search(r"\b(assert|expect\()", removed):
        yield f"{path}: changes or removes an assertion"
    if len(_SKIP.findall(added)) > len(_SKIP.findall(removed)):
        yield f"{path}: skips a test"


def _check_programs(checks: Sequence[Check]) -> set[str]:
    """The files that a check could run as its program, its script, or in place of a module it names."""
    names = [(check.cwd, word) for check in checks for word in check.argv[:2]]
    for check in checks:
        modules = [word for flag, word in pairwise(check.argv) if flag == "-m"]
        names += [
            (check.cwd, module + ending) for module in modules for ending in (".py", "/__init__.py", "/__main__.py")
        ]
    return {posixpath.normpath(f"{folder}/{name}") for folder, name in names}


def _path(section: str) -> str:
    header = section.partition("\n")[0]  # "a/PATH b/PATH", with the same path twice
    return header[: len(header) // 2].strip('"').removeprefix("a/")


def _lines(section: str, sign: str, max_chars: int | None = 1000) -> str:
    hunks = section.partition("\n@@")[2]
    return "\n".join(line[1:max_chars] for line in hunks.split("\n") if line.startswith(sign))


def _tests(text: str) -> set[str]:
    return {next(filter(None, match.groups())) for match in _TEST.finditer(text)}
