from unittest.mock import AsyncMock

import pytest

from adapters.models import Models
from agent.model_caller import Fallback, ModelCaller
from contracts.conversation import PORTABLE, Reply
from contracts.errors import NeedsPerson
from contracts.settings.models import ProviderSettings
from tests.support.dialects import OPENING
from tests.support.wire import error

THOUGHT = "t" * 4000
ANSWER = "a" * 400


class FixedModel:
    def __init__(self, reply):
        self._reply = reply

    async def reply(self, request):
        return self._reply


@pytest.mark.parametrize("stop", ["complete", "truncated"])
@pytest.mark.parametrize(
    "native",
    [
        {PORTABLE: [{"reasoning_content": THOUGHT}]},
        {PORTABLE: [{"reasoning": THOUGHT, "reasoning_details": [{"text": THOUGHT}]}]},
        {"anthropic": [{"type": "thinking", "thinking": THOUGHT}, {"type": "text", "text": ANSWER}]},
        {"openai": [{"type": "reasoning", "encrypted_content": THOUGHT}, {"type": "message", "content": ANSWER}]},
    ],
)
def test_an_estimate_counts_the_reasoning_that_is_written_and_sent_back(runner, native, stop):
    reply = Reply(text=ANSWER, stop=stop, native=native)
    caller = ModelCaller(FixedModel(reply), "m", ProviderSettings(kind="openai"), "key")
    usage = runner.run(caller.ask([reply])).usage
    assert (usage.input_tokens, usage.output_tokens) == pytest.approx((1100, 1100), abs=5)


def test_a_wrong_name_of_the_fallback_is_corrected_in_fallback_model(runner, wire):
    provider = ProviderSettings(kind="openai-chat", base_url=wire.url, default_model="m")
    model = Models({})(provider)
    fallback = Fallback(ModelCaller(model, "wrong", provider, "key"), record=AsyncMock())
    wire.play(error(429, headers={"retry-after": "120"}), error(404, "no such model"))
    with pytest.raises(NeedsPerson, match="name in the role's `fallback_model`"):
        runner.run(ModelCaller(model, "m", provider, "key", fallback=fallback).ask(OPENING))
    runner.run(model.close())
