"""Reads a workspace's text files for prompts."""

from dataclasses import dataclass

from common.textfile import read_head
from contracts.errors import ToolError
from contracts.ports.workspace import Workspace


@dataclass(frozen=True)
class WorkspaceFiles:
    workspace: Workspace

    def read_text(self, path: str, max_chars: int) -> str | None:
        """At most `max_chars` and one more. None unless the path leads to a text file that tools may read."""
        try:
            return read_head(self.workspace.locate(path), max_chars)
        except (ToolError, OSError):
            return None

    def resolve(self, path: str) -> str:
        """The path from the root, with links followed. Raises ToolError if it leads outside."""
        real = self.workspace.locate(path)
        root = self.workspace.root
        return real.relative_to(root).as_posix() if real.is_relative_to(root) else path
