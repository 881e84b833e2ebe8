"""Tells a model how its tools have changed, since the list that its requests offer never does."""

import json
from collections.abc import Sequence

from agent.conversation import TOOL_CHANGES, Conversation
from contracts.conversation import ToolSpec, UserPrompt
from contracts.values import digest_of

_CHANGED = "Your tools now differ from their descriptions in these ways, and in no others:"
_RESTORED = "Your tools match their descriptions again."


def changes_notice(conversation: Conversation, current: Sequence[ToolSpec]) -> UserPrompt | None:
    """None if the model knows how its tools stand."""
    changes = _changes(conversation.tools or (), current)
    last_key = conversation.last_key(TOOL_CHANGES)
    if not changes and last_key is None:
        return None
    text = "\n".join([_CHANGED, *changes]) if changes else _RESTORED
    digest = digest_of(text)[:16]
    if last_key and last_key.endswith(digest):
        return None
    return UserPrompt(key=f"{TOOL_CHANGES}{len(conversation.messages)}-{digest}", text=text)


def _changes(recorded: Sequence[ToolSpec], current: Sequence[ToolSpec]) -> list[str]:
    """A tool that was granted later is not mentioned: a model can call only what the request lists."""
    by_name = {tool.name: tool for tool in current}
    lines = []
    for tool in recorded:
        now = by_name.get(tool.name)
        if now is None:
            lines.append(f"- `{tool.name}` is no longer available.")
        elif now != tool:
            lines.append(f"- `{tool.name}` is now: {now.description} Its arguments: {json.dumps(now.parameters)}")
    return lines
