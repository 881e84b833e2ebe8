"""Snapshots in the store, and the git trees and commits that they stand for."""

import os
import tempfile
from pathlib import Path

from adapters.git.command import Git
from adapters.git.mirror import Mirror
from contracts.effects import CommitPlan
from contracts.ports.store import Blobs
from contracts.ports.workspace import UNCHANGED, FileMode, Snapshot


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
    base = mirror.repository.base
    files = (await load(blobs, snapshot)).files
    with tempfile.TemporaryDirectory() as scratch:
        kept = {path: version for path, version in files.items() if version}
        for version in kept.values():
            Path(scratch, version.content).write_bytes(await blobs.get(version.content))
        names = "".join(f"{scratch}/{version.content}\n" for version in kept.values())
        written = await mirror.git.line("hash-object", "-w", "--no-filters", "--stdin-paths", stdin=os.fsencode(names))
        lines = [f"0 {'0' * len(base)}\t{path}" for path in files.keys() - kept.keys()]
        lines += [f"{kept[path].mode} {id_}\t{path}" for path, id_ in zip(kept, written.split(), strict=True)]
        git = Git(mirror.folder, env={**mirror.git.env, "GIT_INDEX_FILE": f"{scratch}/index"})
        await git("read-tree", base)
        await git("update-index", "-z", "--index-info", stdin=os.fsencode("".join(f"{line}\0" for line in lines)))
        return await git.line("write-tree")


async def write_commit(mirror: Mirror, blobs: Blobs, plan: CommitPlan) -> str:
    name, _, email = plan.author.removesuffix(">").rpartition(" <")
    identity = {"NAME": name, "EMAIL": email, "DATE": f"@{int(plan.time.timestamp())} +0000"}
    env = {f"GIT_{who}_{key}": value for who in ("AUTHOR", "COMMITTER") for key, value in identity.items()}
    tree = await write_tree(mirror, blobs, plan.snapshot)
    git = Git(mirror.folder, env={**mirror.git.env, **env})
    parents = ["-p", plan.repository.base]
    if plan.onto:
        await mirror.fill(plan.onto)
        parents = ["-p", plan.onto, *parents]
    return await git.line("commit-tree", tree, *parents, stdin=await blobs.get(plan.message))
