"""Tells a model how its tools have changed, since the list that its requests offer never does."""

import json
from collections.abc import Sequence

from contracts.conversation import ToolSpec, UserPrompt
from contracts.values import digest_of


def changes_notice(recorded: Sequence[ToolSpec], current: Sequence[ToolSpec]) -> UserPrompt | None:
    """A tool that was granted later is not mentioned: a model can call only what the request lists."""
    by_name = {tool.name: tool for tool in current}
    lines = []
    for tool in recorded:
        now = by_name.get(tool.name)
        if now is None:
            lines.append(f"- `{tool.name}` is no longer available.")
        elif now != tool:
            lines.append(f"- `{tool.name}` is now: {now.description} Its arguments: {json.dumps(now.parameters)}")
    if not lines:
        return None
    text = "\n".join(["Some of your tools have changed since this conversation began:", *lines])
    return UserPrompt(key=f"tools-{digest_of(text)[:16]}", text=text)
