"""Finds which delivered commits the user has merged into their base branches. It only reads their repositories."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from adapters.git.command import Git, newline_terminated
from contracts.errors import InfrastructureError
from contracts.ports.store.usage import LocalChange

MAX_CHANGES = 1000
MAX_BRANCHES = 20
MAX_SECONDS = 2


class MergeSearch(NamedTuple):
    merged: list[LocalChange]
    is_complete: bool  # no limit cut it short


async def find_merged(changes: Sequence[LocalChange]) -> MergeSearch:
    """The first changes are looked at first. One whose repository, base branch or commit is gone is not merged."""
    by_base: dict[tuple[str, str], list[LocalChange]] = defaultdict(list)
    for change in changes[:MAX_CHANGES]:
        by_base[change.repository, change.base_name].append(change)
    bases = [(repository, name) for repository, name in by_base if _is_folder(repository)]
    merged: list[LocalChange] = []
    try:
        async with asyncio.timeout(MAX_SECONDS):
            for repository, name in bases[:MAX_BRANCHES]:
                candidates = by_base[repository, name]
                git = Git(Path(repository), as_user=True)
                found = await _ancestors(git, name, [each.commit for each in candidates])
                merged += [each for each in candidates if each.commit in found]
    except TimeoutError:
        return MergeSearch(merged, is_complete=False)
    return MergeSearch(merged, is_complete=len(changes) <= MAX_CHANGES and len(bases) <= MAX_BRANCHES)


def _is_folder(location: str) -> bool:
    try:
        return Path(location).is_dir()
    except OSError:
        return False


async def _ancestors(git: Git, branch: str, commits: Sequence[str]) -> set[str]:
    """Those for which `git merge-base --is-ancestor COMMIT BRANCH` holds, in two commands however many there are."""
    # A base such as HEAD names no branch. It would hold a delivered commit as soon as someone checked that out.
    without_branch = (f"^refs/heads/{branch}", f"^refs/remotes/{branch}")
    try:
        described = await git.line(
            "cat-file", "--batch-check=%(objectname) %(objecttype)", stdin=newline_terminated(commits)
        )
        present = [line.split()[0] for line in described.splitlines() if line.endswith(" commit")]
        if not present:
            return set()
        outside = await git.line(
            "rev-list", "--ignore-missing", "--stdin", *without_branch, "--", stdin=newline_terminated(present)
        )
    except InfrastructureError:
        return set()
    return set(present) - set(outside.splitlines())
