"""Merges two commits in the mirror, with no checkout and none of the repository's merge drivers."""

import os

from adapters.git import snapshots
from adapters.git.mirror import SUBMODULE, Mirror
from common.text import decode_output, one_line
from contracts.errors import InfrastructureError, NeedsPerson
from contracts.ports.store import Blobs
from contracts.ports.workspace import FileVersion, Merge, Snapshot


async def merge(mirror: Mirror, blobs: Blobs, ours: str, theirs: str, ancestor: str | None) -> Merge:
    for commit in filter(None, (ours, theirs, ancestor)):
        if await mirror.git.ask("rev-list", "--quiet", "--objects", "--max-count=1", commit) is None:
            await mirror.fill(commit)
    if ancestor:  # their tree as if it followed that commit, which a forced push may have dropped
        theirs = await mirror.commit_on(ancestor, f"{theirs}^{{tree}}")
    merged = await mirror.git.attempt("merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", ours, theirs)
    if merged.code not in (0, 1) or not merged.stdout:
        raise InfrastructureError(
            f"git could not merge: {one_line(decode_output(merged.stderr), 300)}. It needs git 2.38."
        )
    tree, *conflicts = os.fsdecode(merged.stdout).rstrip("\0").split("\0")
    return Merge(await _snapshot_of(mirror, blobs, tree), tuple(conflicts))


async def _snapshot_of(mirror: Mirror, blobs: Blobs, tree: str) -> str | None:
    records = await mirror.git.records("diff-tree", "-r", "-z", "--no-renames", mirror.repository.base, tree)
    changed: dict[str, FileVersion | None] = {}
    for about, path in zip(records[::2], records[1::2], strict=True):
        before, mode, _, object_id, status = about[1:].split()
        if SUBMODULE in (before, mode):
            raise NeedsPerson("blocked", f"The merge moves the submodule {one_line(path)}. Merge by hand, then retry.")
        changed[path] = None
        if status != "D":
            content = await blobs.put(await mirror.git("cat-file", "blob", object_id))
            changed[path] = FileVersion(mode=snapshots.mode_of(mode), content=content)
    return await snapshots.save(blobs, Snapshot(version=1, files=changed)) if changed else None
