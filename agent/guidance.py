"""Shows the model a folder's guidance when it first touches something in that folder."""

from contextlib import suppress

from agent.conversation import Conversation
from common.guidance import guides_for
from common.markdown import file_heading, quote_file
from common.textfile import read_head
from contracts.errors import ToolError
from contracts.ports.workspace import Workspace


def unseen_guides(path: str, workspace: Workspace, conversation: Conversation, max_chars: int) -> list[str]:
    quoted = []
    with suppress(ToolError, ValueError):
        target = workspace.locate(path)
        relative = (target / "_" if target.is_dir() else target).relative_to(workspace.root)
        for guide in guides_for(relative.as_posix())[1:]:  # the first prompt has the root's
            text = read_head(workspace.locate(guide), max_chars)
            if text and workspace.root / guide != target and not _has_seen(guide, conversation):
                quoted.append(f"This folder has its own guidance. {quote_file(guide, text)}")
    return quoted


def _has_seen(guide: str, conversation: Conversation) -> bool:
    return any(file_heading(guide) in message.text for message in conversation.recall())
