"""The mirror is a cache, which Forge fills again when it is damaged."""

import shutil
from unittest import mock

import pytest

from adapters.git import snapshots, source
from adapters.git.mirror import MAX_READ_BYTES, mirror_folder
from contracts.errors import InfrastructureError
from contracts.ports.workspace import File
from tests.support.repos import FIXED, commit, git

FIXED_FILE = File("100644", FIXED.encode())


def lose(folder, object_id):
    folder.joinpath("objects", object_id[:2], object_id[2:]).unlink()


DAMAGE = {
    "none": lambda folder: None,
    "removed": shutil.rmtree,
    "without objects": lambda folder: shutil.rmtree(folder / "objects"),
    "with an empty HEAD": lambda folder: (folder / "HEAD").write_text(""),
    "with a garbled HEAD": lambda folder: (folder / "HEAD").write_bytes(bytes(23)),
    "with a garbled config": lambda folder: (folder / "config").write_bytes(bytes(66)),
    "without the changed file": lambda folder: lose(folder, FIXED_FILE.object_id("sha1")),
    "collected": lambda folder: git(folder, "gc", "--quiet"),
    "pruned": lambda folder: git(folder, "gc", "--quiet", "--prune=now"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_diff_is_the_same_after_damage_to_the_mirror(bench, repo, damage):
    workspaces = bench.services.workspaces
    repository = bench.wait(source.inspect(str(repo), None)).repository
    snapshot = bench.wait(workspaces.with_files(repository, None, {"calc.py": FIXED_FILE}))
    before = bench.wait(workspaces.diff(repository, snapshot))
    assert b"+    return a + b" in before
    DAMAGE[damage](mirror_folder(bench.home, repository))
    assert bench.wait(workspaces.diff(repository, snapshot)) == before


def test_a_renamed_file_that_the_mirror_has_lost_is_written_again(bench, repo):
    workspaces = bench.services.workspaces
    repository = bench.wait(source.inspect(str(repo), None)).repository
    renamed = File("100644", (repo / "calc.py").read_bytes())
    snapshot = bench.wait(workspaces.with_files(repository, None, {"calc.py": None, "sums.py": renamed}))
    before = bench.wait(workspaces.diff(repository, snapshot))
    lose(mirror_folder(bench.home, repository), renamed.object_id("sha1"))
    assert bench.wait(workspaces.diff(repository, snapshot)) == before


def test_a_tree_is_written_once(bench, repo):
    workspaces = bench.services.workspaces
    repository = bench.wait(source.inspect(str(repo), None)).repository
    snapshot = bench.wait(workspaces.with_files(repository, None, {"calc.py": FIXED_FILE}))
    with mock.patch.object(snapshots, "_write_files", wraps=snapshots._write_files) as write_files:
        diffs = {bench.wait(workspaces.diff(repository, snapshot)) for _ in range(3)}
    assert (len(diffs), write_files.call_count) == (1, 1)


def test_a_lost_file_of_the_base_is_named_with_a_remedy_that_works(bench, repo):
    workspaces = bench.services.workspaces
    repository = bench.wait(source.inspect(str(repo), None)).repository
    snapshot = bench.wait(workspaces.with_files(repository, None, {"calc.py": FIXED_FILE}))
    folder = mirror_folder(bench.home, repository)
    lose(folder, git(repo, "rev-parse", "HEAD:calc.py"))
    with pytest.raises(InfrastructureError, match=r"is missing from .* remove it and resume"):
        bench.wait(workspaces.changes(repository, snapshot, repository, None))
    shutil.rmtree(folder)
    assert bench.wait(workspaces.changes(repository, snapshot, repository, None))["calc.py"].after == FIXED_FILE


def test_only_small_files_are_read_and_in_the_order_asked(bench, repo):
    names = ["z.txt", "a b/\u00e9\n.txt", ":(top)x", "-*"]
    commit(repo, {name: f"\ufeff{name}" for name in names} | {"large": "x" * (MAX_READ_BYTES + 1), "-other": ""})
    repository = bench.wait(source.inspect(str(repo), None)).repository

    def read(*paths):
        return list(bench.wait(bench.services.workspaces.read(repository, paths)).items())

    assert read("absent", "large", "a b", *names) == [(name, name) for name in names]
    assert read("absent") == read() == []

    lose(mirror_folder(bench.home, repository), git(repo, "rev-parse", "HEAD:z.txt"))
    assert read("z.txt", "-*") == [("-*", "-*")]
