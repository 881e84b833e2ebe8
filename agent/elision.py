"""Elision: a line takes the place of each long tool result before a watermark. It needs no model call."""

from common.text import one_line
from contracts.conversation import ChatMessage, ToolResult

SHORTEST_ELIDED = 400  # characters


def elided(message: ChatMessage) -> ChatMessage:
    """The last line stays, because it often holds the outcome, such as an exit status."""
    if not isinstance(message, ToolResult) or message.chars <= SHORTEST_ELIDED:
        return message
    last_line = one_line(message.text.rstrip().rpartition("\n")[2], 60)
    text = f"[Old output of {len(message.text):,} characters, elided. It ended: {last_line}]"
    return message.but(text=text, images=())
