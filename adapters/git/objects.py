"""Reads or looks for many of a repository's objects with one git command."""

import io
from collections.abc import Collection, Iterable

from adapters.git.command import Git, newline_terminated
from contracts.errors import InfrastructureError


async def read_blobs(git: Git, object_ids: Collection[str]) -> dict[str, bytes]:
    """The content of each, by its id."""
    if not object_ids:
        return {}
    stream = io.BytesIO(await git("cat-file", "--batch", stdin=newline_terminated(object_ids)))
    contents = {}
    for object_id in object_ids:
        size = stream.readline().split()[-1]
        if size == b"missing":
            remedy = "If that is a mirror in Forge's home, remove it and resume. Otherwise run `git fsck` there."
            raise InfrastructureError(f"The object {object_id} is missing from {git.folder}. {remedy}")
        contents[object_id] = stream.read(int(size))
        stream.readline()
    return contents


async def has_objects(git: Git, object_ids: Iterable[str], *, beyond: str) -> bool:
    """Whether each is there, with all that it leads to. Git does not follow it into what the tree `beyond` holds."""
    wanted = newline_terminated(object_ids)
    walked = await git.attempt("rev-list", "--objects", "--quiet", "--stdin", f"^{beyond}", stdin=wanted)
    return walked.code == 0
