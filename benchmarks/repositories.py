"""How many of the checkouts in a folder run their tests, with no settings and no model call."""

import math
import sys
import time
from functools import partial

from adapters.git import source
from benchmarks.rig import Row
from common.text import one_line
from contracts.errors import ForgeError
from contracts.settings import Settings
from worker import Services

SHARE = 0.9


def repositories(rig, folder):
    checkouts = sorted(each for each in folder.iterdir() if (each / ".git").exists())
    services = Services(Settings(), rig.folder / "home")
    running = 0
    try:
        for checkout in checkouts:
            began = time.perf_counter()
            ran_tests, outcome = rig.wait(_set_up(services, checkout))
            running += ran_tests
            yield Row(checkout.name, f"{outcome} ({time.perf_counter() - began:.0f} s)".replace("|", r"\|"))
    finally:
        rig.wait(services.close())
    needed = max(1, math.ceil(SHARE * len(checkouts)))
    allowed = f"{max(0, len(checkouts) - needed)} that do not"
    yield Row("Checkouts that run their tests", f"{running} of {len(checkouts)}", allowed, running >= needed)


async def _set_up(services, checkout):
    try:
        repository = (await source.inspect(str(checkout), None)).repository
        result = await services.rehearsal.search(repository, partial(_show, checkout), with_agent=False)
    except ForgeError as error:
        return False, f"No test ran. {one_line(str(error), 300)}"
    if not (best := result.best):
        problem = result.trials[0].problem if result.trials else "There is no candidate."
        return False, f"No test ran. {one_line(problem, 300)}"
    if tally := best.tally:
        tests = f"{tally.passed:,} passed, {tally.failed:,} failed"
    else:
        tests = f"{'passed' if best.passed else 'failed'}, with no count"
    ran_tests = bool(tally.passed) if tally else best.passed
    return ran_tests, f"{best.source}: {tests}; {len(best.linter_outcomes)} linters"


async def _show(checkout, text):
    print(f"{checkout.name}: {one_line(text, 300)}", file=sys.stderr)
