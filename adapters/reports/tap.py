"""Reads the Test Anything Protocol. A subtest counts through its parent."""

import re
from collections.abc import Iterator

from adapters.reports.cases import Case, CaseStatus, UnusableReport

_VERSION = re.compile(r"^TAP version \d+$", re.MULTILINE)
_PLAN = re.compile(r"^1\.\.\d+( *#.*)?$", re.MULTILINE)
_RESULT = re.compile(r"^(not )?ok( |$)", re.MULTILINE)
_LINE = re.compile(r"^(?:(?:not )?ok(?: [^\S\n]*+(?:\d{1,9}\b|(?!\d))|$)|1\.\.\d{1,9}\b|Bail out!|# ).*", re.MULTILINE)
# tape reports each assertion, under a comment that names its test.
_TAPE_SUMMARY = re.compile(r"^# tests \d+\n# pass  \d+$", re.MULTILINE)


def is_tap(text: str) -> bool:
    """A line such as `1..10` is not enough, since any program may print one."""
    return bool(_VERSION.search(text) or (_PLAN.search(text) and _RESULT.search(text)))


def read_tap(text: str) -> Iterator[Case]:
    """The text may hold several streams, and other output between their lines."""
    from tap.parser import Parser

    parser = Parser()
    lines = [parser.parse_line(line.replace("\\#", "\N{NUMERO SIGN}")) for line in _LINE.findall(text)]
    results = [line for line in lines if line.category == "test"]
    plans = [line.expected_tests for line in lines if line.category == "plan"]
    if not plans or len(results) < sum(plans) or any(line.category == "bail" for line in lines):
        raise UnusableReport("is cut off: the TAP stream ends before its plan is met")
    is_tape = bool(_TAPE_SUMMARY.search(text))
    test = ""
    for line in lines:
        if line.category == "diagnostic" and is_tape:
            test = line.text.removeprefix("# ")
        elif line.category == "test":
            status: CaseStatus = "passed" if line.ok else "failed"
            yield Case((test, line.description.removeprefix("- ")), "skipped" if line.skip or line.todo else status)
