"""Notices that Ollama cut a request to fit its context, which it does without saying so.

It drops the oldest messages, and then the beginning of what is left. Only its count of prompt tokens shows either.
"""

import re
from collections.abc import Awaitable, Callable

from contracts.conversation import ModelRequest, Reply, ToolResult, Usage
from contracts.errors import NeedsPerson

FINGERPRINT = "fp_ollama"
KIND = "ollama"  # in `Reply.native`; a compaction removes it, after which counts are no longer comparable
FEWEST_TOKENS_KEPT = 500  # the system prompt and the tools take more, so a lower count is not of the whole prompt

_WORD = re.compile(r"[A-Za-z0-9]+")
_PADDING = "\n\n(This is the end of the message.)"


async def checked(request: ModelRequest, reply: Reply, ask: Callable[[ModelRequest], Awaitable[Reply]]) -> Reply:
    """Returns the reply with the size of its request. Pauses the run if the model did not read all of it."""
    read = _prompt_tokens(reply)
    words = _count_words(request)
    expected = max(words, _expected_from_last_turn(request, words))  # a word is at least one token
    if FEWEST_TOKENS_KEPT <= read < expected:
        raise _cut(f"{read:,} tokens of at least {expected:,}")
    if _may_be_a_limit(read):
        # The count can be round by chance, but then a longer request has a higher one.
        second = await ask(_padded(request))
        if 0 < _prompt_tokens(second) <= read:
            raise _cut(f"only {read:,} tokens")
        reply = reply.but(usage=Usage.summed(each.usage for each in (reply, second) if each.usage))
    return reply.but(native={**reply.native, KIND: [{"words": words, "tokens": read}]})


def _cut(read: str) -> NeedsPerson:
    return NeedsPerson(
        "context",
        f"Ollama cut the request to fit its context: it read {read}, so its reply was not used. Restart Ollama with "
        "a larger OLLAMA_CONTEXT_LENGTH, such as 65536, or lower compaction.local_trigger_chars. Then resume.",
    )


def _may_be_a_limit(tokens: int) -> bool:
    """Ollama cuts to the length of the context or, in later versions, to half of it, give or take a few tokens."""
    return tokens >= FEWEST_TOKENS_KEPT and any((tokens + 1) % unit <= 4 for unit in (1000, 1024))


def _padded(request: ModelRequest) -> ModelRequest:
    *earlier, last = request.messages
    return request.but(messages=(*earlier, last.but(text=last.text + _PADDING)))


def _expected_from_last_turn(request: ModelRequest, words: int) -> int:
    """A request that extends the last one has more tokens. After a user's message, though, templates drop reasoning."""
    replies = [message for message in request.messages if isinstance(message, Reply)]
    sizes = replies[-1].native_items(KIND, request.model) if replies else []
    if not sizes:
        return 0
    last = request.messages[-1]
    only_grew = isinstance(last, ToolResult) and not last.images
    droppable = 0 if only_grew else sum(reply.usage.output_tokens for reply in replies if reply.usage)
    return int(sizes[0]["tokens"]) + words - int(sizes[0]["words"]) - droppable


def _count_words(request: ModelRequest) -> int:
    """Calls and reasoning are left out, because each model's template writes them in its own way."""
    return sum(len(_WORD.findall(message.text)) for message in request.messages if not isinstance(message, Reply))


def _prompt_tokens(reply: Reply) -> int:
    usage = reply.usage
    return usage.input_tokens + usage.cache_read_tokens if usage else 0
