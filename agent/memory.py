"""Compaction: shortens the entries before a watermark, by eliding tool output or else with the compactor's summary.

Either one spoils the provider's prompt cache, so each is rare, and frees at least about half of the conversation.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from agent.conversation import OPENING, Conversation
from agent.elision import elided
from agent.model_caller import ModelCaller
from common.text import clip
from contracts.conversation import (
    ChatMessage,
    Elision,
    Message,
    ModelOutput,
    Note,
    Reply,
    Summary,
    SystemPrompt,
    ToolResult,
    UserPrompt,
    calls_of,
)
from contracts.errors import ContextOverflow, NeedsPerson
from contracts.settings.models import Compaction

SMALLEST_WORTH_COMPACTING = 400  # characters; less would be outweighed by the summary's own heading


@dataclass(frozen=True)
class Memory:
    conversation: Conversation
    settings: Compaction
    max_messages: int | None
    compactor: ModelCaller
    instructions: str

    def is_due(self) -> bool:
        size = self._earlier_chars()
        if size > self.settings.local_trigger_chars:
            return True
        return self._has_too_many() and size > 2 * SMALLEST_WORTH_COMPACTING

    async def compact(self) -> None:
        watermark = self._watermark()
        elision_cannot_help = self._has_too_many()
        if elision_cannot_help or not await self._elide_if_it_halves(self._earlier_chars(), watermark):
            await self._summarise(watermark)

    def _earlier_chars(self) -> int:
        """The opening and the last turn do not count, because a summary never replaces them."""
        _, last_turn = self._split()
        return self.conversation.unsummarised_chars - _size(message for _, message in last_turn)

    def _has_too_many(self) -> bool:
        return self.max_messages is not None and len(self.conversation.unsummarised()) > self.max_messages

    def _watermark(self) -> int:
        """The position of the first message that stays as it is."""
        earlier, last_turn = self._split()
        recent_count = self.settings.keep_recent_messages
        if self.max_messages:
            recent_count = min(recent_count, self.max_messages // 2)
        keep_count = recent_count - len(last_turn)
        kept = earlier[-keep_count:] if keep_count > 0 else []
        max_kept_chars = self._earlier_chars() // 4
        # A result is never kept without its call.
        while kept and (isinstance(kept[0][1], ToolResult) or _size(message for _, message in kept) > max_kept_chars):
            kept = kept[1:]
        watermark, _ = (kept or last_turn)[0]
        return watermark

    async def _elide_if_it_halves(self, size: int, watermark: int) -> bool:
        old = [message for position, message in self.conversation.unsummarised() if position < watermark]
        freed = _size(old) - _size(map(elided, old))
        if freed < size / 2:
            return False
        await self.conversation.add(Elision(watermark=watermark, text=f"Elided {freed:,} characters of old output"))
        return True

    async def make_room(self, overflow: ContextOverflow) -> None:
        """Elides, or else summarises everything, after a request was refused as too long. Pauses if neither helps."""
        recalled = self.conversation.recall()
        opening = _size(recalled[:OPENING])
        rest = _size(recalled[OPENING:])
        if rest < SMALLEST_WORTH_COMPACTING or not self.conversation.unsummarised():
            raise NeedsPerson(
                "context",
                f"The request does not fit the model ({overflow}). The instructions and the first prompt are "
                f"{opening:,} characters, and the {rest:,} after them cannot be made shorter. Resume with a model "
                "that has more context, or start again with a shorter goal or lower workspace.max_context_chars.",
            )
        if not await self._elide_if_it_halves(rest, self._watermark()):
            await self._summarise(len(self.conversation.messages))

    def _split(self) -> tuple[list[tuple[int, ChatMessage]], list[tuple[int, ChatMessage]]]:
        """The last turn is the last reply and its results, which the model has not read yet."""
        recent = self.conversation.unsummarised()
        start = next((index for index in reversed(range(len(recent))) if isinstance(recent[index][1], Reply)), 0)
        return recent[:start], recent[start:]

    async def _summarise(self, watermark: int) -> None:
        replaced: list[Message] = [self.conversation.summary] if self.conversation.summary else []
        replaced += [message for position, message in self.conversation.unsummarised() if position < watermark]
        reply = await self._ask("\n\n".join(map(_transcribe, replaced)))
        output = {name: getattr(reply, name) for name in ModelOutput.model_fields}
        if reply.stop not in ("complete", "truncated") or not reply.text.strip():
            await self.conversation.add(Note(**output))  # so that the budget counts its usage
            raise NeedsPerson("context", "The compactor wrote no summary. Resume, or give it another model.")
        # An overlong summary is cut, so that every compaction shrinks the request.
        text = clip(reply.text, min(_size(replaced), self.settings.local_trigger_chars) // 2)
        await self.conversation.add(Summary(**output, watermark=watermark).but(text=text))

    async def _ask(self, transcript: str) -> Reply:
        goal = self.conversation.messages[OPENING - 1].text[-2000:]  # the first prompt ends with its task
        for share in (1, 2, 4, 8):
            shown = clip(transcript, len(transcript) // share)
            prompt = f"# The end of the agent's first prompt\n\n{goal}\n\n# The transcript\n\n{shown}"
            try:
                return await self.compactor.ask([SystemPrompt(text=self.instructions), UserPrompt(text=prompt)])
            except ContextOverflow:
                continue
        message = f"Even {len(shown):,} characters do not fit the compactor's model. Give it a larger one."
        raise NeedsPerson("context", message)


def _size(messages: Iterable[Message]) -> int:
    return sum(message.chars for message in messages)


def _transcribe(message: Message) -> str:
    calls = [f"{call.name} {call.arguments}" for call in calls_of(message)]
    return "\n".join([f"[{message.role}]", *filter(None, [message.text, *calls])])
