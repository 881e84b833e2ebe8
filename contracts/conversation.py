"""What passes between the agent loop, its journal and a model, in no provider's dialect."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, Protocol, Self

from pydantic import JsonValue, model_validator

from contracts.values import Digest, Value, require

Schema = dict[str, Any]
Stop = Literal["complete", "truncated", "malformed", "refused", "unknown"]


class Usage(Value):
    """Input tokens exclude those read from or written to the provider's cache."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost_usd: float | None = None  # None: no price is set

    @model_validator(mode="after")
    def _invariants(self) -> Self:
        require(all((count or 0) >= 0 for _, count in self), "usage counts are never negative")
        return self

    @property
    def total_tokens(self) -> int:
        """What the token budget counts: cache reads aside."""
        return self.input_tokens + self.output_tokens + self.cache_write_tokens

    @classmethod
    def summed(cls, usages: Iterable["Usage"]) -> "Usage":
        sums: dict[str, Any] = {}
        for usage in usages:
            for name, count in usage:
                if count is not None:
                    sums[name] = sums.get(name, 0) + count
        return cls(**sums)


class ToolCall(Value):
    id: str
    name: str
    arguments: str  # as the model wrote them, so possibly not JSON
    redacted: bool = False  # they held a secret, so these are no longer what the model meant


class Message(Value):
    """One entry of a journal.

    A model sees `system`, `user`, `assistant` and `tool` entries, and the latest `summary`.
    `intent` marks a call that must not run twice, and `note` is a station's own record.
    """

    version: Literal[1] = 1
    role: Literal["system", "user", "assistant", "tool", "summary", "intent", "note"]
    text: str = ""
    resumes: int = 0  # how often the step had been resumed when this was written
    key: str | None = None  # names a prompt that is given once

    calls: tuple[ToolCall, ...] = ()
    stop: Stop | None = None
    model: str | None = None
    response_id: str | None = None
    usage: Usage | None = None
    native: Mapping[str, JsonValue] = {}  # by provider kind: items to send back unchanged, such as reasoning

    call_id: str | None = None
    is_error: bool = False
    snapshot: Digest | None = None  # set when the call changed the tree
    held_back: tuple[str, ...] = ()
    refused_hosts: tuple[str, ...] = ()
    data: JsonValue = None  # the report that ended the conversation, or a note's content

    watermark: int | None = None  # a summary stands for the entries before this position

    @property
    def chars(self) -> int:
        return len(self.text) + sum(len(call.arguments) for call in self.calls)

    def native_items(self, kind: str, model: str) -> list[dict[str, Any]]:
        """Empty if another model wrote them: signed reasoning is good only for the one that signed it."""
        items = self.native.get(kind) if self.model == model else None
        return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


class ToolSpec(Value):
    name: str
    description: str
    parameters: Schema  # closed objects and no references; what is optional is left out of `required`


class ModelRequest(Value):
    model: str
    messages: tuple[Message, ...]
    tools: tuple[ToolSpec, ...] = ()
    reply_schema: Schema | None = None
    cache_key: str | None = None
    server_compaction_tokens: int | None = None


class Model(Protocol):
    async def reply(self, request: ModelRequest) -> Message:
        """One call, never retried here. Raises TransientError, ContextOverflow or NeedsPerson."""
