"""Compaction: the compactor role's summary takes the place of the entries before a watermark."""

from collections.abc import Iterable
from dataclasses import dataclass

from agent.conversation import OPENING, Conversation
from agent.model_caller import ModelCaller
from common.text import clip
from contracts.conversation import (
    ChatMessage,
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
        """Neither the opening nor the last turn counts: they are always kept, so no summary would help."""
        earlier, last_turn = self._split()
        size = _size(message for _, message in earlier)
        too_many = self.max_messages is not None and len(earlier) + len(last_turn) > self.max_messages
        return size > self.settings.local_trigger_chars or (too_many and size > 2 * SMALLEST_WORTH_COMPACTING)

    async def compact(self) -> None:
        earlier, last_turn = self._split()
        count = self.settings.keep_recent_messages
        count = min(count, self.max_messages // 2 if self.max_messages else count) - len(last_turn)
        kept, room = earlier[-count:] if count > 0 else [], _size(message for _, message in earlier) // 4
        # A result is never kept without its call.
        while kept and (isinstance(kept[0][1], ToolResult) or _size(message for _, message in kept) > room):
            kept = kept[1:]
        await self._summarise((kept or last_turn)[0][0])

    async def make_room(self, overflow: ContextOverflow) -> None:
        """The provider refused the request as too long: keep nothing recent, or pause with the sizes."""
        recalled = self.conversation.recall()
        opening, rest = _size(recalled[:OPENING]), _size(recalled[OPENING:])
        if rest < SMALLEST_WORTH_COMPACTING or not self.conversation.unsummarised():
            raise NeedsPerson(
                "context",
                f"The request does not fit the model ({overflow}). The instructions and the first prompt are "
                f"{opening:,} characters, and the {rest:,} after them cannot be made shorter. Resume with a model "
                "that has more context, or start again with a shorter goal or lower workspace.max_context_chars.",
            )
        await self._summarise(len(self.conversation.messages))

    def _split(self) -> tuple[list[tuple[int, ChatMessage]], list[tuple[int, ChatMessage]]]:
        """The last turn is the last reply and its results, which the model has not read yet."""
        recent = self.conversation.unsummarised()
        replies = [index for index, (_, message) in enumerate(recent) if isinstance(message, Reply)]
        start = replies[-1] if replies else 0
        return recent[:start], recent[start:]

    async def _summarise(self, watermark: int) -> None:
        replaced: list[Message] = [self.conversation.summary] if self.conversation.summary else []
        replaced += [message for position, message in self.conversation.unsummarised() if position < watermark]
        reply = await self._ask("\n\n".join(map(_transcribe, replaced)))
        output = {name: getattr(reply, name) for name in ModelOutput.model_fields}
        if reply.stop not in ("complete", "truncated") or not reply.text.strip():
            await self.conversation.add(Note(**output))  # so that the budget counts its usage
            raise NeedsPerson("context", "The compactor wrote no summary. Resume, or give it another model.")
        # Cutting an overlong summary is what makes every compaction shrink the request.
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
