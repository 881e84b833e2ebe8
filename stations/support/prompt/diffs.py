"""Shortens a diff for a prompt."""

import re

from common.text import clip

MAX_DIFF_CHARS = 30_000
MIN_FILE_CHARS = 400


def shorten_diff(diff: str, max_chars: int = MAX_DIFF_CHARS) -> str:
    """Cuts the largest files' parts first, so that a lock file cannot hide the edits around it."""
    if len(diff) <= max_chars:
        return diff
    parts = [part for part in re.split(r"^(?=diff --git )", diff, flags=re.MULTILINE) if part]
    sizes = sorted(map(len, parts))
    room = max_chars
    share = max_chars
    for index, size in enumerate(sizes):
        share = room // (len(sizes) - index)
        if size > share:
            break
        room -= size
    if share < MIN_FILE_CHARS:
        return clip(diff, max_chars)
    return "".join(clip(part, share) for part in parts)
