"""The mirror is a cache: whatever happens to it, a snapshot gives the same change."""

import shutil

import pytest

from adapters.git import source
from adapters.git.mirror import mirror_folder
from contracts.ports.workspace import File
from tests.support.repos import FIXED, commit, git

DAMAGE = {
    "none": lambda folder: None,
    "removed": shutil.rmtree,
    "without objects": lambda folder: shutil.rmtree(folder / "objects"),
    "with an empty HEAD": lambda folder: (folder / "HEAD").write_text(""),
    "collected": lambda folder: git(folder, "gc", "--quiet"),
    "pruned": lambda folder: git(folder, "gc", "--quiet", "--prune=now"),
}


@pytest.fixture
def fix(bench, repo):
    """Call it for the repository as it is now, and a snapshot that fixes it."""

    def fix():
        repository = bench.wait(source.inspect(str(repo), None)).repository
        files = {"calc.py": File("100644", FIXED.encode())}
        return repository, bench.wait(bench.services.workspaces.with_files(repository, None, files))

    return fix


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_diff_is_the_same_after_damage_to_the_mirror(bench, fix, damage):
    repository, snapshot = fix()
    before = bench.wait(bench.services.workspaces.diff(repository, snapshot))
    DAMAGE[damage](mirror_folder(bench.home, repository))
    assert bench.wait(bench.services.workspaces.diff(repository, snapshot)) == before
    assert b"+    return a + b" in before


def test_one_snapshot_on_two_bases_gives_two_trees(bench, fix, repo):
    first = fix()
    commit(repo, {"notes.txt": "Later.\n"})
    second = fix()
    assert first[1] == second[1]
    assert list(bench.wait(bench.services.workspaces.changes(*second, *first))) == ["notes.txt"]
