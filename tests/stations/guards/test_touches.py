import pytest

from tests.support.repos import FIX
from tests.support.wire import finish


@pytest.mark.parametrize(("path", "outcome"), [("*.py", "yes"), ("web/", "no")])
def test_a_router_branches_on_what_the_change_touches(bench, wire, repo, path, outcome):
    wire.play(FIX, finish())
    steps = (
        f'do = {{ uses = "implement", next = "route" }}\n'
        f'route = {{ uses = "touches", with = {{ paths = ["{path}"] }}, next = "end" }}'
    )
    assert bench.run(repo, steps).steps[1].outcome == outcome
