"""Reads many of a repository's objects with one git command."""

import io
from collections.abc import Collection

from adapters.git.command import Git
from contracts.errors import InfrastructureError


async def blob_sizes(git: Git, object_ids: Collection[str]) -> dict[str, int]:
    """By id. An object that is missing, or is no blob, is left out."""
    headers = [line.decode().split() for line in await _cat_file(git, "--batch-check", object_ids)]
    return {header[0]: int(header[2]) for header in headers if header[1] == "blob"}


async def read_blobs(git: Git, object_ids: Collection[str]) -> dict[str, bytes]:
    """The content of each, by its id."""
    stream = await _cat_file(git, "--batch", object_ids)
    contents = {}
    for object_id in object_ids:
        size = stream.readline().split()[-1]
        if size == b"missing":
            remedy = "If that is a mirror in Forge's home, remove it and resume. Otherwise run `git fsck` there."
            raise InfrastructureError(f"The object {object_id} is missing from {git.folder}. {remedy}")
        contents[object_id] = stream.read(int(size))
        stream.readline()
    return contents


async def has_objects(git: Git, tree: str, *, beyond: str) -> bool:
    """Whether every object of `tree` is there, apart from those that the tree `beyond` holds too."""
    return await git.ask("rev-list", "--objects", "--quiet", tree, "--not", beyond) is not None


async def _cat_file(git: Git, option: str, object_ids: Collection[str]) -> io.BytesIO:
    wanted = "".join(f"{object_id}\n" for object_id in object_ids).encode()
    return io.BytesIO(await git("cat-file", option, stdin=wanted) if wanted else b"")
