"""Changes to a request that only some servers need. Each is chosen by the words of the server's refusal."""

from collections.abc import Iterator
from functools import partial

from adapters.models.reader import Json
from adapters.models.workarounds import UNSUPPORTED, Workaround, optional_fields

_OPTIONAL_FIELDS = (
    "stream_options",
    "cache_control",
    "strict",
    "reasoning",
    "reasoning_content",
    "reasoning_details",
    "extra_content",
    "thought_signature",
)
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}  # Google's value for such a call


def fill_reasoning_content(body: Json) -> None:
    """DeepSeek wants the field on every reply, also on one that was cut off or that another model wrote."""
    for message in _replies(body):
        message.setdefault("reasoning_content", "")


def _sign_calls(body: Json) -> None:
    """Gemini wants a signature on the first call of every reply."""
    for message in _replies(body):
        for call in message.get("tool_calls", [])[:1]:
            call.setdefault("extra_content", _UNSIGNED)


def _alternate_roles(body: Json) -> None:
    """Mistral, and some chat templates, accept a user's message only after a reply."""
    messages: list[Json] = []
    for message in body["messages"]:
        if message["role"] == "user" and messages and messages[-1]["role"] in ("user", "tool"):
            messages.append({"role": "assistant", "content": "Understood."})
        messages.append(message)
    body["messages"] = messages


def _rename(old: str, new: str, body: Json) -> None:
    if old in body:
        body[new] = body.pop(old)


def _leave_out(field: str, body: Json) -> None:
    functions = [tool["function"] for tool in body.get("tools", ())]
    calls = [call for message in _replies(body) for call in message.get("tool_calls", ())]
    for holder in (body, *functions, *_replies(body), *calls):
        holder.pop(field, None)


def _replies(body: Json) -> Iterator[Json]:
    return (message for message in body["messages"] if message["role"] == "assistant")


WORKAROUNDS = {
    "fill reasoning_content": Workaround(("reasoning_content", "missing|passed back|required"), fill_reasoning_content),
    "sign calls": Workaround(("thought.?signature", "missing"), _sign_calls),
    "alternate roles": Workaround(("after role '?tool|must alternate",), _alternate_roles),
    "max_completion_tokens": Workaround(
        (r"\bmax_tokens", UNSUPPORTED), partial(_rename, "max_tokens", "max_completion_tokens")
    ),
    "max_tokens": Workaround(
        ("max_completion_tokens(?!' instead)", UNSUPPORTED), partial(_rename, "max_completion_tokens", "max_tokens")
    ),
    **optional_fields(*_OPTIONAL_FIELDS, remove=_leave_out),
}
