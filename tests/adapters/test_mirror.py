"""The mirror is a cache, which Forge fills again when it is damaged."""

import shutil

import pytest

from adapters.git import source
from adapters.git.mirror import MAX_READ_BYTES, mirror_folder
from contracts.ports.workspace import File
from tests.support.repos import FIXED, commit, git

DAMAGE = {
    "none": lambda folder: None,
    "removed": shutil.rmtree,
    "without objects": lambda folder: shutil.rmtree(folder / "objects"),
    "with an empty HEAD": lambda folder: (folder / "HEAD").write_text(""),
    "with a garbled HEAD": lambda folder: (folder / "HEAD").write_bytes(bytes(23)),
    "with a garbled config": lambda folder: (folder / "config").write_bytes(bytes(66)),
    "collected": lambda folder: git(folder, "gc", "--quiet"),
    "pruned": lambda folder: git(folder, "gc", "--quiet", "--prune=now"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_diff_is_the_same_after_damage_to_the_mirror(bench, repo, damage):
    workspaces = bench.services.workspaces
    repository = bench.wait(source.inspect(str(repo), None)).repository
    snapshot = bench.wait(workspaces.with_files(repository, None, {"calc.py": File("100644", FIXED.encode())}))
    before = bench.wait(workspaces.diff(repository, snapshot))
    assert b"+    return a + b" in before
    DAMAGE[damage](mirror_folder(bench.home, repository))
    assert bench.wait(workspaces.diff(repository, snapshot)) == before


def test_only_small_files_are_read_and_in_the_order_asked(bench, repo):
    names = ["z.txt", "a b/\u00e9\n.txt", ":(top)x", "-*"]
    commit(repo, {name: f"\ufeff{name}" for name in names} | {"large": "x" * (MAX_READ_BYTES + 1), "-other": ""})
    repository = bench.wait(source.inspect(str(repo), None)).repository

    def read(*paths):
        return list(bench.wait(bench.services.workspaces.read(repository, paths)).items())

    assert read("absent", "large", "a b", *names) == [(name, name) for name in names]
    assert read("absent") == read() == []

    lost = git(repo, "rev-parse", "HEAD:z.txt")
    mirror_folder(bench.home, repository).joinpath("objects", lost[:2], lost[2:]).unlink()
    assert read("z.txt", "-*") == [("-*", "-*")]
