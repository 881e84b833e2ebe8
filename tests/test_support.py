"""The test support says why a test failed."""

import pytest


def test_waiting_for_a_line_from_a_forge_that_has_exited_shows_its_error(forge, tmp_path):
    with pytest.raises(AssertionError, match=r"(?s)exited with 2.*stderr:\n.*no-such-repository"):
        forge.begin_run(tmp_path / "no-such-repository")


def test_a_refused_merge_shows_giteas_reason(gitea):
    repository = gitea.repository("shop", {"README.md": "A shop.\n"})
    gitea.push(repository, "draft", {"README.md": "A better shop.\n"})
    gitea("POST", f"/repos/{repository}/pulls", {"head": "draft", "base": "trunk", "title": "WIP: Improve"})
    with pytest.raises(AssertionError, match=r"405 .*Work in progress"):
        gitea.merge(f"{repository}#1", seconds=0)
