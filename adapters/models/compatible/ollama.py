"""Notices that Ollama dropped the oldest messages of a request, which it does without saying so.

Its count of prompt tokens is taken afterwards. A word is at least one token, so a lower count shows the loss.
"""

import re

from contracts.conversation import ModelRequest, Reply, ToolResult
from contracts.errors import NeedsPerson

FINGERPRINT = "fp_ollama"
KIND = "ollama"  # in `Reply.native`; a compaction removes it, after which counts are no longer comparable
FEWEST_TOKENS_KEPT = 500  # the system prompt and the tools are never dropped, so a lower count is not of the prompt

_WORD = re.compile(r"[A-Za-z0-9]+")


def checked(request: ModelRequest, reply: Reply) -> Reply:
    """Returns the reply with the number of words that were sent. Pauses the run if the model did not read them all."""
    read = _prompt_tokens(reply)
    words = _count_words(request)
    expected = max(words, _expected_from_last_turn(request, words))
    if FEWEST_TOKENS_KEPT <= read < expected:
        raise NeedsPerson(
            "context",
            f"Ollama cut the request to fit its context: it read {read:,} tokens of at least {expected:,}, so its "
            "reply was not used. Restart Ollama with a larger OLLAMA_CONTEXT_LENGTH, such as 65536, or lower "
            "compaction.local_trigger_chars. Then resume.",
        )
    return reply.but(native={**reply.native, KIND: [{"words": words}]})


def _expected_from_last_turn(request: ModelRequest, words: int) -> int:
    """A request that extends the last one has more tokens. After a user's message, though, templates drop reasoning."""
    replies = [message for message in request.messages if isinstance(message, Reply)]
    counted = replies[-1].native_items(KIND, request.model) if replies else []
    if not counted:
        return 0
    last = request.messages[-1]
    only_grew = isinstance(last, ToolResult) and not last.images
    droppable = 0 if only_grew else sum(reply.usage.output_tokens for reply in replies if reply.usage)
    return _prompt_tokens(replies[-1]) + words - int(counted[0]["words"]) - droppable


def _count_words(request: ModelRequest) -> int:
    """Calls and reasoning are left out, because each model's template writes them in its own way."""
    return sum(len(_WORD.findall(message.text)) for message in request.messages if not isinstance(message, Reply))


def _prompt_tokens(reply: Reply) -> int:
    usage = reply.usage
    return usage.input_tokens + usage.cache_read_tokens if usage and not usage.estimated_calls else 0
