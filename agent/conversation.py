"""One conversation, as its journal has it. It only ever grows at the end, so providers' caches hold."""

from contracts.conversation import Message, ToolCall
from contracts.store import Journal

OPENING = 2  # the system prompt and the first prompt, which no summary replaces
NOTE = "note-"  # begins the key of a person's note


class Conversation:
    def __init__(self, name: str, messages: list[Message], journal: Journal, resumes: int) -> None:
        self.name, self.messages, self.resumes = name, messages, resumes
        self._journal = journal

    async def add(self, message: Message) -> None:
        self.messages.append(await self._journal.append(self.name, message))

    @property
    def last(self) -> Message:
        """The last thing that was said, bookkeeping aside."""
        return next(message for message in reversed(self.messages) if _is_spoken(message))

    @property
    def last_reply(self) -> Message | None:
        return next((message for message in reversed(self.messages) if message.role == "assistant"), None)

    @property
    def last_change(self) -> Message | None:
        return next((message for message in reversed(self.messages) if message.snapshot), None)

    @property
    def held_back(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(entry for message in self.messages for entry in message.held_back))

    @property
    def refused_hosts(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(host for message in self.messages for host in message.refused_hosts))

    def has_said(self, key: str) -> bool:
        return any(message.key == key for message in self.messages)

    def results(self) -> list[Message]:
        """The answers so far to the last reply's calls."""
        found = []
        for message in reversed(self.messages):
            if message.role == "assistant":
                break
            if message.role == "tool":
                found.append(message)
        return found[::-1]

    def unanswered_call(self) -> ToolCall | None:
        # By position, because some servers give every call the same id.
        waiting = self.last_reply.calls[len(self.results()) :] if self.last_reply else ()
        return waiting[0] if waiting else None

    def stretch(self) -> list[Message]:
        """What has happened since the last prompt or resume. Limits and patience begin again with each."""
        start = len(self.messages)
        while start and self.messages[start - 1].resumes == self.resumes:
            if self.messages[start - 1].role == "user" and self.messages[start - 1].key:
                break
            start -= 1
        return self.messages[start:]

    def summary(self) -> tuple[int, Message] | None:
        for position in range(len(self.messages) - 1, OPENING, -1):
            if self.messages[position].role == "summary":
                return position, self.messages[position]
        return None

    def unsummarised(self) -> list[tuple[int, Message]]:
        """What a model is sent after the opening and the summary, with each entry's position."""
        summary = self.summary()
        start = (summary[1].watermark if summary else None) or OPENING
        return [entry for entry in enumerate(self.messages[start:], start) if _is_spoken(entry[1])]

    def recall(self) -> list[Message]:
        recalled = self.messages[:OPENING]
        written_at = 0
        if summary := self.summary():
            written_at = summary[0]
            text = f"Your earlier work in this conversation, summarised:\n\n{summary[1].text}"
            recalled.append(Message(role="user", text=text))
            # What a person said is too important to be left to a summary.
            recalled += [each for each in self.messages[: summary[1].watermark] if (each.key or "").startswith(NOTE)]
        # Providers refuse reasoning that was produced after a different beginning.
        return recalled + [
            message.but(native={}) if message.native and position < written_at else message
            for position, message in self.unsummarised()
        ]


def _is_spoken(message: Message) -> bool:
    return message.role in ("system", "user", "assistant", "tool")


def note(said: tuple[str, str]) -> tuple[str, str]:
    """The key and the text of a prompt that passes on a command's words, given its id and those words."""
    return NOTE + said[0], f"A note from the person running this: {said[1]}"
