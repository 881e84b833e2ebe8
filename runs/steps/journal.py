"""A station attempt's view of the journals. Secrets are removed here, on the way in, and nowhere later."""

from collections.abc import Callable
from dataclasses import dataclass

from common.text import Redactor
from contracts.conversation import Image, Message, ModelInput, ModelOutput, ToolCall, TreeRecord, images_of
from contracts.errors import InfrastructureError
from contracts.ports.store import Blobs, Journals, conversation_prefix
from contracts.station import StationCall


@dataclass(frozen=True)
class FencedJournal:
    journals: Journals
    blobs: Blobs
    call: StationCall
    fence: int
    redact: Redactor
    after_each_entry: Callable[[], None]

    async def read(self, conversation: str) -> list[Message]:
        messages = await self.journals.conversation(self.call.run_id, self._name(conversation))
        return [await self._with_images(message) for message in messages]

    def as_stored(self, message: Message) -> Message:
        return redacted(message.model_copy(update={"resumes": self.call.resumes}), self.redact)

    async def append(self, conversation: str, message: Message) -> Message:
        blobs = [image.content for image in images_of(message)]
        if isinstance(message, TreeRecord):
            blobs += message.unstored
        stored = self.as_stored(message)
        await self.journals.append(self.fence, self._name(conversation), stored, blobs)
        self.after_each_entry()
        return stored

    async def _with_images(self, message: Message) -> Message:
        if not (isinstance(message, ModelInput) and message.images):
            return message
        try:
            return message.but(images=[await self._load(image) for image in message.images])
        except InfrastructureError:
            return message.without_images("it is no longer in the store")

    async def _load(self, image: Image) -> Image:
        return image.with_content(await self.blobs.get(image.digest))

    def _name(self, conversation: str) -> str:
        if conversation.startswith("/"):
            return conversation[1:]
        return conversation_prefix(self.call.step, self.call.visit, self.call.attempt) + conversation


def redacted(message: Message, redact: Redactor) -> Message:
    if isinstance(message, ModelOutput):
        message = message.model_copy(update={"calls": tuple(_flagged(call, redact) for call in message.calls)})
    stored = type(message).model_validate(redact.json(message.plain(exclude_defaults=True)))
    return stored.but(images=images) if (images := images_of(message)) else stored


def _flagged(call: ToolCall, redact: Redactor) -> ToolCall:
    return call if redact(call.arguments) == call.arguments else call.but(redacted=True)
