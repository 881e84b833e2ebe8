"""A station attempt's view of the journals. Secrets are removed here, on the way in, and nowhere later."""

from collections.abc import Callable
from dataclasses import dataclass

from common.text import Redactor
from contracts.conversation import MESSAGE, Message, ModelOutput
from contracts.ports.store import Journals, conversation_prefix
from contracts.station import StationCall


@dataclass(frozen=True)
class FencedJournal:
    journals: Journals
    call: StationCall
    fence: int
    redact: Redactor
    after_each_entry: Callable[[], None]

    async def read(self, conversation: str) -> list[Message]:
        return await self.journals.conversation(self.call.run_id, self._name(conversation))

    async def append(self, conversation: str, message: Message) -> Message:
        if isinstance(message, ModelOutput):
            calls = [call.but(redacted=self.redact(call.arguments) != call.arguments) for call in message.calls]
            message = message.but(calls=calls)
        stored = MESSAGE.validate_python(self.redact.json(message.but(resumes=self.call.resumes).plain()))
        await self.journals.append(self.fence, self._name(conversation), stored)
        self.after_each_entry()
        return stored

    def _name(self, conversation: str) -> str:
        if conversation.startswith("/"):
            return conversation[1:]
        return conversation_prefix(self.call.step, self.call.visit, self.call.attempt) + conversation
