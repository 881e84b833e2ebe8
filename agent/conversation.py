"""One conversation, as its journal has it. It only ever grows at the end, so providers' caches hold."""

from contracts.conversation import Message, ToolCall
from contracts.ports.store import Journal

OPENING = 2  # the system prompt and the first prompt, which no summary replaces
NOTE = "note-"  # begins the key of a person's note


class Conversation:
    """What a turn asks about is noted as each message arrives, so that a late turn costs no more than an early one."""

    def __init__(self, name: str, messages: list[Message], journal: Journal, resumes: int) -> None:
        self.name, self.resumes, self._journal = name, resumes, journal
        self.messages: list[Message] = []
        self.last_change: Message | None = None
        self.held_back: tuple[str, ...] = ()
        self.refused_hosts: tuple[str, ...] = ()
        # What has happened since the last prompt or resume. Limits and patience begin again with each.
        self.stretch: list[Message] = []
        self.replies: list[Message] = []  # in the stretch
        self.summary: tuple[int, Message] | None = None  # the latest, with its position
        self._keys: dict[str, int] = {}
        for message in messages:
            self._take(message)

    async def add(self, message: Message) -> None:
        self._take(await self._journal.append(self.name, message))

    def _take(self, message: Message) -> None:
        position = len(self.messages)
        self.messages.append(message)
        if message.key:
            self._keys.setdefault(message.key, position)
        if message.snapshot:
            self.last_change = message
        if message.role == "summary":
            self.summary = position, message
        self.held_back = tuple(dict.fromkeys(self.held_back + message.held_back))
        self.refused_hosts = tuple(dict.fromkeys(self.refused_hosts + message.refused_hosts))
        if message.resumes != self.resumes or (message.role == "user" and message.key):
            self.stretch, self.replies = [], []
        else:
            self.stretch.append(message)
            self.replies += [message] * (message.role == "assistant")

    @property
    def last(self) -> Message:
        """The last thing that was said, bookkeeping aside."""
        return next(message for message in reversed(self.messages) if _is_spoken(message))

    @property
    def last_reply(self) -> Message | None:
        return next((message for message in reversed(self.messages) if message.role == "assistant"), None)

    def has_said(self, key: str) -> bool:
        return key in self._keys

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

    def unsummarised(self) -> list[tuple[int, Message]]:
        """What a model is sent after the opening and the summary, with each entry's position."""
        summary = self.summary
        start = (summary[1].watermark if summary else None) or OPENING
        return [entry for entry in enumerate(self.messages[start:], start) if _is_spoken(entry[1])]

    def recall(self) -> list[Message]:
        recalled = self.messages[:OPENING]
        written_at = 0
        if summary := self.summary:
            written_at = summary[0]
            text = f"Your earlier work in this conversation, summarised:\n\n{summary[1].text}"
            recalled.append(Message(role="user", text=text))
            # What a person said is too important to be left to a summary.
            recalled += [
                self.messages[position]
                for key, position in self._keys.items()
                if key.startswith(NOTE) and position < (summary[1].watermark or 0)
            ]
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
