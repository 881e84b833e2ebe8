"""The test support says why a test failed."""

import pytest


def test_waiting_for_a_line_from_a_forge_that_has_exited_shows_its_error(forge, tmp_path):
    with pytest.raises(AssertionError, match=r"(?s)exited with 2.*stderr:\n.*no-such-repository"):
        forge.begin_run(tmp_path / "no-such-repository")
