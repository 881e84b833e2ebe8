import pytest

from agent.model_caller import ModelCaller
from contracts.conversation import PORTABLE, Reply
from contracts.settings.models import ProviderSettings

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
