"""The size of what a model is sent."""

import json

from benchmarks.endpoint import Endpoint
from benchmarks.rig import Row
from tests.support.repos import make_repo

MAX_CHARS = 16_000
GOAL = "The invoice total in billing is rounded twice. Round it once."
GUIDANCE = "Keep money in integers, and run the tests before you finish.\n" * 50
AREAS = ("accounts", "billing", "catalog", "checkout", "invoices", "orders", "reports", "search", "shipping", "tax")
SOURCE = "def invoice_total(lines):\n    return round(sum(line.price for line in lines), 2)\n\n\n" * 40


class _Recording(Endpoint):
    first_request = None

    def answer(self, request):
        self.first_request = self.first_request or request.body.decode()
        return super().answer(request)


def _files():
    """2,000 files in 200 folders. Each source file shares words with the goal, so any of them could be guessed."""
    paths = [
        f"{top}/{area}/component_{folder}/{area}_module_{number}.py"
        for top in ("src", "tests")
        for area in AREAS
        for folder in range(10)
        for number in range(10)
    ]
    return {"AGENTS.md": GUIDANCE, **dict.fromkeys(paths[1:], SOURCE)}


def first_request(rig):
    """The whole body of the implementer's first request: instructions, prompt and tool schemas, as JSON."""
    repo = make_repo(rig.folder / "large", _files())
    with _Recording(0, None, ("finish", {"status": "completed", "summary": "Done."})) as endpoint:
        forge = rig.forge(url=endpoint.url)
        forge.configure()
        forge.json("run", GOAL, "--repo", repo)
    body = endpoint.first_request
    aside = [json.dumps(text.strip())[1:-1] for text in (GOAL, GUIDANCE)]
    assert all(text in body for text in aside), "the request lacks the goal or the guidance"
    chars = len(body) - sum(map(len, aside))
    measure = "The first request on a repository of 2,000 files, goal and guidance aside"
    yield Row(measure, f"{chars:,} characters", f"{MAX_CHARS:,}", chars <= MAX_CHARS)
