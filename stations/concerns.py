"""Signs in a diff that the checks were made easier instead of the code better."""

import re
from collections.abc import Iterator

from contracts.text import one_line

MAX_CONCERNS = 20

_TEST_FILE = re.compile(r"(^|/)(tests?|__tests__|spec)/|(^|/)test_[^/]*$|[._](test|spec)s?\.\w+$")
_TEST = re.compile(
    r"""\bdef\ (test\w*) | \bfunc\ (Test\w+) | \b(?:it|test)(?:\.\w+)?\(\s*["'`](.+?)["'`] | \bfn\ (\w+)\(\)""",
    re.VERBOSE,
)
_SKIP = re.compile(
    r"\b(skip(If|Unless|if|Test)?|xfail|expectedFailure|Skip(f|Now)?|xit|xdescribe)\s*\(|"
    r"@\S*\b(skip|xfail|expectedFailure)\b|#\[ignore|\b(it|test|describe)\.(skip|only|todo)\b"
)
_CHECK_CONFIGURATION = re.compile(r"(^|/)(conftest\.py|pytest\.ini|tox\.ini|Makefile|(jest|vitest)\.config\.\w+)$")


def find_concerns(diff: str) -> tuple[str, ...]:
    sections = re.split(r"^diff --git ", diff, flags=re.MULTILINE)[1:]
    files = [(_path(section), section) for section in sections]
    added = {name for _, section in files for name in _tests(_lines(section, "+"))}
    found = [one_line(concern, 200) for path, section in files for concern in _of_file(path, section, added)]
    return tuple(found[:MAX_CONCERNS])


def _of_file(path: str, section: str, tests_added: set[str]) -> Iterator[str]:
    removed, added = _lines(section, "-"), _lines(section, "+")
    if _CHECK_CONFIGURATION.search(path) or (path.endswith("package.json") and '"test"' in removed):
        yield f"{path}: changes how the checks run"
    if not _TEST_FILE.search(path) and "#[test]" not in section:
        return
    if gone := sorted(_tests(removed) - tests_added):
        yield f"{path}: removes {', '.join(gone)}"
    elif re.search(r"\b(assert|expect\()", removed):
        yield f"{path}: changes or removes an assertion"
    if len(_SKIP.findall(added)) > len(_SKIP.findall(removed)):
        yield f"{path}: skips a test"


def _path(section: str) -> str:
    header = section.partition("\n")[0]  # "a/PATH b/PATH", with the same path twice
    return header[: len(header) // 2].strip('"').removeprefix("a/")


def _lines(section: str, sign: str) -> str:
    hunks = section.partition("\n@@")[2]
    return "\n".join(line[1:1000] for line in hunks.split("\n") if line.startswith(sign))


def _tests(text: str) -> set[str]:
    return {next(filter(None, match.groups())) for match in _TEST.finditer(text)}
