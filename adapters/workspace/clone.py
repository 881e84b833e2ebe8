"""Builds what `git clone --recurse-submodules` would give, with a snapshot laid over the base commit."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from adapters.git import snapshots
from adapters.git.mirror import SUBMODULE, Mirror, TreeEntry
from adapters.git.submodules import fetch_submodules
from adapters.workspace.checkout import BASE_OBJECTS, Checkout
from common.text import one_line
from contracts.ports.store import Blobs
from contracts.ports.workspace import UNCHANGED


class Clone(NamedTuple):
    folder: Path
    checkout: Checkout
    submodules: Sequence[Checkout]
    base: Mapping[str, TreeEntry]
    gaps: Sequence[str]  # what a real clone would have and this one lacks, each with its remedy


async def clone(folder: Path, mirror: Mirror, blobs: Blobs, snapshot: str | None, *, committed: bool) -> Clone:
    """With `committed`, HEAD is a commit of the snapshot. Otherwise the snapshot's changes are unstaged."""
    repository = mirror.repository
    is_changed = snapshot not in (None, UNCHANGED)
    is_baseline = committed and not is_changed
    if is_baseline:
        await mirror.refresh_refs()
    (folder / BASE_OBJECTS).symlink_to(mirror.folder / "objects")
    refs = await mirror.refs()
    branch = repository.base_name if f"refs/remotes/origin/{repository.base_name}" in refs else None
    tree_id = await snapshots.write_tree(mirror, blobs, snapshot) if is_changed else repository.base

    checkout = Checkout(folder)
    await checkout.create(mirror, repository.base, tree_id, refs)
    if is_changed and committed:
        checkout.hand_over(await mirror.commit_on(repository.base, tree_id), branch)
    if is_changed:
        await checkout.unstage()
    if not (is_changed and committed):
        checkout.hand_over(repository.base, branch)

    base = await mirror.entries()
    gitlinks = {path: entry.object_id for path, entry in base.items() if entry.mode == SUBMODULE}
    submodules = []
    gaps = list(mirror.gaps)
    for path, commit, problem in await fetch_submodules(mirror, gitlinks, retry=is_baseline):
        if problem:
            remedy = "Run `git submodule update --init --recursive` in the repository, or give Forge access to it."
            gaps.append(f"The submodule {one_line(path, 200)} is empty: {problem}. {remedy}")
            continue
        submodule = Checkout(folder, path)
        await submodule.create(mirror, commit, commit, {})
        submodule.hand_over(commit, None)
        submodules.append(submodule)
    return Clone(folder, checkout, submodules, base, gaps)
