"""What `forge doctor` reports about one part."""

from contracts.checks import Tally
from contracts.values import Value


class Diagnostic(Value):
    part: str
    ok: bool
    detail: str
    source: str | None = None  # for a part of a recipe: where it came from
    tests: Tally | None = None  # for a check whose runner reported them
