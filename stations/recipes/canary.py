"""Breaks a throwaway copy of the code, to see whether the checks notice.

They do not if they run no test, or if they test a copy that setup built or installed.
"""

import re
from collections.abc import Sequence
from contextlib import suppress

from contracts.errors import ToolError
from contracts.ports.workbench import Workbench
from stations.recipes.diagnosis import tally_of
from stations.support.checks.concerns import TEST_FILE
from stations.support.checks.runner import CheckOutcome, try_check

MAX_FILES = 300
MAX_SLOWDOWN = 3
SYNTAX_ERROR = b") This is not code in any language (\n"

_CODE = re.compile(
    r"\.(py|[cm]?[jt]sx?|go|rs|java|kt|scala|rb|c|cc|cpp|cxx|h|hpp|sh|pl|pm|php|lua|tcl|awk|exs?|cs|swift|R|zig)$"
)
_BESIDE_THE_CODE = re.compile(r"(^|/)(\.|(docs?|examples?|bench\w*)/|(setup|conftest|noxfile)\.py$|[^/]*\.conf(ig)?\.)")


async def goes_unnoticed(bench: Workbench, before: Sequence[CheckOutcome], *, spare_tests: bool) -> bool:
    """`before` holds the checks' outcomes on the same tree while it was whole."""
    commands = " ".join(word for outcome in before for word in outcome.check.argv)
    code = [path for path in await bench.workspace.files() if _CODE.search(path) and not _BESIDE_THE_CODE.search(path)]
    sources = [path for path in code if not TEST_FILE.search(path) and not path.startswith(("test.", "t/"))]
    unnamed = [path for path in sources if path not in commands]
    victims = (unnamed or sources or code) if spare_tests else code
    await bench.prepare()
    broke_any = False
    for path in sorted(victims, key=lambda path: path.count("/"))[:MAX_FILES]:
        with suppress(ToolError):  # a frozen path
            await bench.workspace.write(path, SYNTAX_ERROR)
            broke_any = True
    if not broke_any:
        return False
    for outcome in before:
        check = outcome.check.but(timeout_ms=MAX_SLOWDOWN * outcome.exit.duration_ms + 30_000)
        after = await try_check(bench, check, say_nothing)
        if after.passed != outcome.passed or tally_of([after]) != tally_of([outcome]):
            return False
    return True


async def say_nothing(text: str) -> None:
    """Setup and the checks were announced when they ran on the whole code."""
