"""Snapshots in the store, and the git trees and commits that they stand for."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from cachetools import LRUCache

from adapters.git.command import Git, newline_terminated, nul_terminated, object_format
from adapters.git.mirror import SUBMODULE, Mirror, TreeEntry
from adapters.git.objects import has_objects, read_blobs
from contracts.effects import CommitPlan
from contracts.ports.store import Blobs
from contracts.ports.workspace import UNCHANGED, File, FileChange, FileMode, FileVersion, Snapshot

TREES_KEPT = 200


class _WrittenTree(NamedTuple):
    tree_id: str
    blob_ids: list[str]  # of the snapshot's files


# A run asks for the same tree about ten times, and writing it reads the whole base into an index.
_written_trees: LRUCache[tuple[str, str | None], _WrittenTree] = LRUCache(TREES_KEPT)  # by base commit and snapshot


async def load(blobs: Blobs, digest: str | None) -> Snapshot:
    if digest is None or digest == UNCHANGED:
        return Snapshot(version=1, files={})
    return Snapshot.model_validate_json(await blobs.get(digest))


async def save(blobs: Blobs, snapshot: Snapshot) -> str:
    return await blobs.put(snapshot.canonical().encode())


def mode_of(git_mode: str) -> FileMode:
    modes: dict[str, FileMode] = {"100755": "100755", "120000": "120000"}
    return modes.get(git_mode, "100644")


async def write_tree(mirror: Mirror, blobs: Blobs, snapshot: str | None) -> str:
    """Returns the tree that the snapshot makes of the base. It is written again if the mirror has lost part of it."""
    base = mirror.repository.base
    base_tree = f"{base}^{{tree}}"
    written = _written_trees.get((base, snapshot))
    if written and await has_objects(mirror.git, [written.tree_id, *written.blob_ids], beyond=base_tree):
        return written.tree_id
    files = (await load(blobs, snapshot)).files
    if not files:
        return base_tree
    written = await _write_files(mirror, blobs, files)
    _written_trees[base, snapshot] = written
    return written.tree_id


async def _write_files(mirror: Mirror, blobs: Blobs, files: Mapping[str, FileVersion | None]) -> _WrittenTree:
    base = mirror.repository.base
    with tempfile.TemporaryDirectory() as scratch:
        kept = {path: version for path, version in files.items() if version}
        for version in kept.values():
            Path(scratch, version.content).write_bytes(await blobs.get(version.content))
        names = newline_terminated(f"{scratch}/{version.content}" for version in kept.values())
        hashed = await mirror.git.line("hash-object", "-w", "--no-filters", "--stdin-paths", stdin=names)
        blob_ids = hashed.split()
        lines = [f"0 {'0' * len(base)}\t{path}" for path in files.keys() - kept.keys()]
        lines += [f"{kept[path].mode} {id_}\t{path}" for path, id_ in zip(kept, blob_ids, strict=True)]
        git = mirror.git.with_env(GIT_INDEX_FILE=f"{scratch}/index")
        await git("read-tree", base)
        await git("update-index", "-z", "--index-info", stdin=nul_terminated(lines))
        return _WrittenTree(await git.line("write-tree"), blob_ids)


async def with_files(mirror: Mirror, blobs: Blobs, snapshot: str | None, files: Mapping[str, File | None]) -> str:
    loaded = await load(blobs, snapshot)
    base = await mirror.entries()
    algorithm = object_format(mirror.repository.base)
    versions = {path: version for path, version in loaded.files.items() if path not in files}
    for path, file in files.items():
        entry = TreeEntry(file.mode, file.object_id(algorithm)) if file else None
        if entry != base.get(path):
            versions[path] = FileVersion(mode=file.mode, content=await blobs.put(file.content)) if file else None
    return await save(blobs, loaded.but(files=versions))


async def changes_between(git: Git, old_tree: str, new_tree: str) -> dict[str, FileChange]:
    """Submodules are left out."""
    records = await git.records("diff-tree", "-r", "-z", "--no-renames", old_tree, new_tree)
    sides = {}
    for about, path in zip(records[::2], records[1::2], strict=True):
        old_mode, new_mode, old_id, new_id, _ = about[1:].split()
        if SUBMODULE not in (old_mode, new_mode):
            sides[path] = (TreeEntry(old_mode, old_id), TreeEntry(new_mode, new_id))
    entries = [entry for both in sides.values() for entry in both if int(entry.mode)]
    contents = await read_blobs(git, [entry.object_id for entry in entries])
    files = {entry: File(mode_of(entry.mode), contents[entry.object_id]) for entry in entries}
    return {path: FileChange(files.get(old), files.get(new)) for path, (old, new) in sides.items()}


async def write_commit(mirror: Mirror, blobs: Blobs, plan: CommitPlan) -> str:
    name, _, email = plan.author.removesuffix(">").rpartition(" <")
    identity = {"NAME": name, "EMAIL": email, "DATE": f"@{int(plan.time.timestamp())} +0000"}
    env = {f"GIT_{who}_{key}": value for who in ("AUTHOR", "COMMITTER") for key, value in identity.items()}
    tree = await write_tree(mirror, blobs, plan.snapshot)
    git = mirror.git.with_env(**env)
    parents = ["-p", plan.repository.base]
    if plan.onto:
        await mirror.fill(plan.onto)
        parents = ["-p", plan.onto, *parents]
    return await git.line("commit-tree", tree, *parents, stdin=await blobs.get(plan.message))
