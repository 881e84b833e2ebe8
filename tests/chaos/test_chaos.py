import json

import pytest

from tests.chaos.report import is_sound
from tests.chaos.run import Plan, chaos

KINDS = [
    "kill with a server in the background",
    "kill the gateway",
    "stall a worker",
    "drop traffic to PostgreSQL",
    "delay traffic to Temporal",
    "delay traffic to Gitea",
]


@pytest.mark.timeout(600)
@pytest.mark.usefixtures("temporal_on_path")
def test_a_short_storm_loses_and_repeats_nothing(gitea, tmp_path):
    plan = Plan(KINDS, faults=len(KINDS), rate=0.5, tickets=1, seconds=500, workers=2)
    report = chaos(plan, gitea, tmp_path)
    assert is_sound(report), json.dumps(report, indent=2)
    assert report["merged"] and report["grades"]["proven"] and all(report["faults by kind"].values())
