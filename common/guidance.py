"""Finds the files in which a repository tells agents how to work."""

from pathlib import PurePosixPath


def guides_for(path: str) -> list[str]:
    """The AGENTS.md files that would govern a path, outermost first."""
    return [str(folder / "AGENTS.md") for folder in reversed(PurePosixPath(path).parents)]
