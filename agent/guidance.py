"""Shows the model a folder's guidance when it touches something in that folder and does not have it in view."""

from collections.abc import Iterable
from contextlib import suppress

from agent.conversation import Conversation
from common.guidance import TextFile, folders_above, quote_guides, read_guides
from common.markdown import file_heading
from contracts.errors import ToolError
from contracts.ports.workspace import Workspace

MAX_FOLDERS = 200  # for one call, since a command can change any number of files


def unseen_guides(paths: Iterable[str], workspace: Workspace, conversation: Conversation, max_chars: int) -> list[str]:
    """The first prompt has the root's guide. Another is shown again once it has been elided or summarised."""
    touched = set()
    for path in paths:
        with suppress(ToolError):
            touched.add(workspace.resolve(path))
    # The last part of a path may be a folder too.
    folders = sorted({folder for path in touched for folder in folders_above(f"{path}/_")})
    unseen: dict[str, TextFile] = {}
    for folder in folders[:MAX_FOLDERS]:
        with suppress(ToolError):  # a process may have swapped the guide for a link
            for guide in read_guides(folder, workspace, max_chars):
                if guide.path not in touched and not _is_in_view(guide.path, conversation):
                    unseen[guide.path] = guide
    if not unseen:
        return []
    return ["Guidance for this part of the repository:", *quote_guides(unseen.values(), max_chars, max_chars)]


def _is_in_view(path: str, conversation: Conversation) -> bool:
    heading = file_heading(path)
    return any(heading in message.text for message in conversation.recall())
