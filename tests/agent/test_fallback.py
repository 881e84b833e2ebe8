import pytest

from tests.support.bench import IMPLEMENT_ONLY
from tests.support.repos import FIX
from tests.support.wire import call, error, finish

pytestmark = pytest.mark.quick_check

OVERLOADED = error(529, "Overloaded", {"retry-after": "0"})


def models_asked(wire):
    return [request["model"] for request in wire.requests]


def test_a_provider_that_stays_overloaded_is_left_for_the_fallback_on_the_record(bench, wire, repo):
    spare = bench.table["provider"] | {"headers": {"X-Spare": "yes"}, "prices": {"b:8": {"input": 10, "output": 0}}}
    bench.configure(providers={"spare": spare}, agents={"implementer": {"fallback_model": "spare:b:8"}})
    wire.play(call("read_file", path="calc.py"), *[OVERLOADED] * 5, FIX, finish())
    status = bench.run(repo, IMPLEMENT_ONLY)
    assert models_asked(wire) == ["wire"] * 6 + ["b:8"] * 2 and wire.headers[-1]["x-spare"] == "yes"
    assert [reply.model for reply in bench.messages("assistant")] == ["wire", "b:8", "b:8"]
    assert "Fell back from wire to b:8. The provider answered 529: Overloaded." in bench.notes()
    assert (status.status, status.usage.cost_in_words) == ("completed", "$0.0020 (price unknown for 1 of the calls)")


@pytest.mark.parametrize(
    ("replies", "asked"),
    [
        ([error(401)], ["wire"]),
        ([error(429, headers={"retry-after": "120"}), *[OVERLOADED] * 7], ["wire"] + ["spare"] * 7),
    ],
    ids=["a wrong key is not hidden", "both are down"],
)
def test_a_pause_that_the_fallback_does_not_avoid_resumes_on_the_first_model(bench, wire, repo, replies, asked):
    bench.configure(agents={"implementer": {"fallback_model": "spare"}})
    wire.play(*replies, FIX, finish())
    assert bench.run(repo, IMPLEMENT_ONLY).pause == "provider"
    assert bench.resume().status == "completed"
    assert models_asked(wire) == [*asked, "wire", "wire"]
