from hypothesis import given
from hypothesis import strategies as st

from stations.support.checks.assessment import Assessment, Severity
from stations.support.repair.session import Candidate, RepairSession
from tests.support.runs import DIGEST


def candidate(failures, severity=Severity.FAILING, strategy=None):
    assessment = Assessment(snapshot=None, by_source={"t": tuple(failures)}, severity=severity, evidence=DIGEST)
    return Candidate(assessment=assessment, strategy=strategy)


def strategies(first, *later, turns=20):
    """Each letter is a failing test. Returns the strategy that made each attempt, and the session."""
    session = RepairSession(candidates=(candidate(first),), turns_left=turns)
    for failures in later:
        session = session.after(candidate(failures, strategy=session.strategy))
    return [attempt.strategy for attempt in session.attempts], session


def test_progress_renews_the_strategy():
    used, session = strategies("abcde", "abcd", "abcx", "abc", "aby", "a", "")
    assert (used, session.clean) == (["targeted"] * 6, True)


def test_a_repeated_fingerprint_changes_strategy_at_once():
    used, session = strategies("a", "a", "a", "a")
    assert (used, session.exhausted) == (["targeted", "diagnose", "rethink"], True)


def test_oscillation_changes_strategy():
    assert strategies("a", "b", "a", "b")[1].strategy == "rethink"


def test_rethinking_starts_from_the_best_candidate():
    _, session = strategies("abc", "a", "xy", "xyz", "xy")
    assert (session.strategy, session.starting_point.assessment.failures) == ("rethink", ("t: a",))


def test_one_syntax_error_is_not_better_than_three_failing_tests():
    session = strategies("abc")[1].after(candidate("s", Severity.BROKEN, "targeted"))
    assert session.best.assessment.failures == ("t: a", "t: b", "t: c")


@given(st.lists(st.sets(st.sampled_from("abcd"), min_size=1), min_size=9, max_size=9), st.integers(0, 8))
def test_a_session_ends_within_its_turns_and_keeps_its_best(failure_sets, turns):
    session = RepairSession(candidates=(candidate(failure_sets.pop()),), turns_left=turns)
    while not session.exhausted:
        session = session.after(candidate(failure_sets.pop(), strategy=session.strategy))
    assert len(session.attempts) <= turns
    assert len(session.best.assessment.failures) == min(len(each.assessment.failures) for each in session.candidates)
    assert not session.renewed(session.latest, 1).exhausted
