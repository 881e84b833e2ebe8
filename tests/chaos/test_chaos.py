import pytest

from tests.chaos import FAULTS, chaos, is_sound


@pytest.mark.timeout(600)
def test_a_short_storm_loses_and_repeats_nothing(gitea, tmp_path):
    report = chaos(tickets=2, faults=5, seed=1, patience_seconds=540, gitea=gitea, folder=tmp_path)
    assert is_sound(report, 2), str(report)
    assert report["faults"].keys() >= set(FAULTS) and report["takeover seconds"]
