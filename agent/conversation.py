"""One conversation, rebuilt from its journal. It grows only at the end, which keeps providers' prompt caches valid."""

import asyncio
from collections.abc import Mapping

from pydantic import JsonValue

from agent.elision import elided
from agent.repeats import Repeats
from contracts.conversation import (
    ChatMessage,
    Elision,
    Message,
    ModelInput,
    Omissible,
    Omission,
    Reply,
    Summary,
    ToolCall,
    ToolList,
    ToolResult,
    ToolSpec,
    TreeRecord,
    UserPrompt,
)
from contracts.ports.store import Journal

OPENING = 2  # the system prompt and the first prompt, which no summary replaces
NOTE = "note-"  # begins the key of a person's note
TOOL_CHANGES = "tools-"  # begins the key of a notice that the tools have changed


class Conversation:
    """Keeps running totals as messages arrive, so that a late turn takes no longer than an early one."""

    def __init__(self, name: str, messages: list[Message], journal: Journal, resumes: int) -> None:
        self.name = name
        self.resumes = resumes
        self.messages: list[Message] = []
        self.snapshot: str | None = None  # of the latest call that changed the tree
        self.git_folder: str | None = None  # of the latest call that changed it
        self.held_back: tuple[str, ...] = ()
        self.refused_hosts: tuple[str, ...] = ()
        self.summary: Summary | None = None  # the latest
        self.tools: tuple[ToolSpec, ...] | None = None  # None until they are recorded
        self.unsummarised_chars = 0
        # The messages since the last keyed prompt or resume. The turn limit and the loop detection count only these.
        self.recent: list[Message] = []
        self.replies: list[Reply] = []  # among the recent messages
        self.repeats = Repeats()  # among the recent messages
        self._journal = journal
        self._commit: asyncio.Task[Message] | None = None  # the latest one in the background
        self._chat: list[tuple[int, ChatMessage]] = []  # what `unsummarised` returns
        self._rewritten_at = 0  # the position of the latest entry that changed how earlier ones are sent
        self._omitted_before: dict[Omissible, int] = {"reasoning": 0, "images": 0}
        self._keyed: dict[str, tuple[int, UserPrompt | ToolResult]] = {}
        for message in messages:
            self._track(message)

    async def add(self, message: Message) -> None:
        await self.committed()
        self._track(await self._journal.append(self.name, message))

    async def add_in_background(self, message: Message) -> None:
        """Begins to commit the message, so that work which costs nothing to repeat can go on meanwhile."""
        await self.committed()
        self._commit = asyncio.create_task(self._journal.append(self.name, message))
        self._track(self._journal.as_stored(message))

    async def committed(self) -> None:
        """Waits until the journal holds every message."""
        if self._commit:
            await asyncio.shield(self._commit)

    def _track(self, message: Message) -> None:
        position = len(self.messages)
        self.messages.append(message)
        if isinstance(message, UserPrompt | ToolResult) and message.key:
            self._keyed.setdefault(message.key, (position, message))
        if isinstance(message, TreeRecord):
            self.snapshot = message.snapshot or self.snapshot
        if isinstance(message, ToolResult):
            self.git_folder = message.git_folder or self.git_folder
            self.held_back = tuple(dict.fromkeys(self.held_back + message.held_back))
            self.refused_hosts = tuple(dict.fromkeys(self.refused_hosts + message.refused_hosts))
        self._track_what_is_sent(position, message)

        if message.resumes != self.resumes or (isinstance(message, UserPrompt) and message.key):
            self.recent = []
            self.replies = []
            self.repeats = Repeats()
            return
        self.recent.append(message)
        self.repeats.take(message)
        if isinstance(message, Reply):
            self.replies.append(message)

    def _track_what_is_sent(self, position: int, message: Message) -> None:
        if isinstance(message, ChatMessage) and position >= OPENING:
            self._chat.append((position, message))
            self.unsummarised_chars += message.chars
        if isinstance(message, Summary):
            self.summary = message
            self._chat = [(at, chat) for at, chat in self._chat if at >= message.watermark]
        if isinstance(message, Elision):
            self._chat = [(at, elided(chat) if at < message.watermark else chat) for at, chat in self._chat]
        if isinstance(message, Summary | Elision):
            self.unsummarised_chars = sum(chat.chars for _, chat in self._chat)
        if isinstance(message, ToolList):
            self.tools = message.tools
        if isinstance(message, Omission):
            self._omitted_before[message.omits] = position
        if isinstance(message, Summary | Elision | ToolList | Omission):
            self._rewritten_at = position

    @property
    def last(self) -> ChatMessage:
        """The last message that the model wrote or is sent."""
        return next(message for message in reversed(self.messages) if isinstance(message, ChatMessage))

    @property
    def last_reply(self) -> Reply | None:
        return next((message for message in reversed(self.messages) if isinstance(message, Reply)), None)

    @property
    def report(self) -> JsonValue:
        """The report in the last message, or None if the model has not finished."""
        last = self.last
        return last.data if isinstance(last, ToolResult) else None

    def has_said(self, key: str) -> bool:
        return key in self._keyed

    def last_key(self, prefix: str) -> str | None:
        return next((key for key in reversed(self._keyed) if key.startswith(prefix)), None)

    def results(self) -> list[ToolResult]:
        """The answers so far to the last reply's calls."""
        found = []
        for message in reversed(self.messages):
            if isinstance(message, Reply):
                break
            if isinstance(message, ToolResult):
                found.append(message)
        return found[::-1]

    def unanswered_call(self) -> ToolCall | None:
        # By position, because some servers give every call the same id.
        waiting = self.last_reply.calls[len(self.results()) :] if self.last_reply else ()
        return waiting[0] if waiting else None

    def unsummarised(self) -> list[tuple[int, ChatMessage]]:
        """What a model is sent after the opening and the summary, with each entry's position."""
        return list(self._chat)

    def recall(self) -> list[ChatMessage]:
        """The messages of the next request."""
        recalled = [message for message in self.messages[:OPENING] if isinstance(message, ChatMessage)]
        if summary := self.summary:
            recalled.append(UserPrompt(text=f"Your earlier work in this conversation, summarised:\n\n{summary.text}"))
            # These are sent word for word, because a summary could lose them.
            for key, (position, message) in self._keyed.items():
                if key.startswith((NOTE, TOOL_CHANGES)) and position < summary.watermark:
                    recalled.append(message)
        for position, chat in self.unsummarised():
            recalled.append(self._rewritten(position, chat) if position < self._rewritten_at else chat)
        return recalled

    def _rewritten(self, position: int, chat: ChatMessage) -> ChatMessage:
        if isinstance(chat, Reply) and chat.native:
            # Providers refuse reasoning that was produced after a different beginning.
            return chat.but(native={}) if position < self._omitted_before["reasoning"] else chat.unbound()
        if isinstance(chat, ModelInput) and position < self._omitted_before["images"]:
            return chat.without_images("the model's server refused a request that held it")
        return chat


def note_prompts(notes: Mapping[str, str]) -> dict[str, str]:
    """Turns people's notes, by command id, into the prompts that pass them on to the model, by key."""
    return {NOTE + command_id: f"A note from the person running this: {text}" for command_id, text in notes.items()}
