import pytest

from tests.simulation import history


@pytest.mark.slow
def test_the_promises_hold_and_a_seed_gives_the_same_history_on_either_store():
    results = [history(seed) for seed in range(10)]
    assert {seed: broken for seed, (broken, *_) in enumerate(results) if broken} == {}
    assert [history(seed, sqlite=False) for seed in range(10)] == results
    assert {name for _, faults, _ in results for name in faults} >= {
        "crash",
        "reply lost",
        "webhook repeated",
        "worker freezes",
    }


@pytest.mark.parametrize(
    ("defence", "checker"),
    [
        ("deduplication", "one_answer_to_each_word"),
        ("look-up", "one_visible_write"),
        ("fencing", "one_journal_for_each_conversation"),
        ("authorisation", "no_delivery_without_approval_and_verification"),
        ("verification", "no_delivery_without_approval_and_verification"),
    ],
)
def test_a_checker_fails_when_its_defence_is_switched_off(defence, checker):
    assert any(checker in history(seed, without=defence, sqlite=defence == "fencing")[0] for seed in range(60))
