"""Every command, flag, setting, signal, route and field that a release offered is still offered."""

import json

from tests.upgrades.interface import describe
from tests.upgrades.snapshot import SAVED


def test_everything_that_a_release_offered_is_still_offered(forge, own_home, wire, github):
    saved = {path.parent.name: json.loads(path.read_text()) for path in SAVED.glob("*/interface.json")}
    assert saved
    offered = describe(forge, wire, github)
    gone = [
        f"{release}, {area}: {line}"
        for release, areas in saved.items()
        for area, lines in areas.items()
        for line in lines
        if line not in offered[area]
    ]
    assert not gone, "\n".join(gone)
