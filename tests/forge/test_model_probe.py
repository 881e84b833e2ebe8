"""What `forge doctor` says of a model."""

import pytest

from adapters.models import Models
from agent.model_caller import ModelCaller
from contracts.errors import NeedsPerson
from contracts.settings.models import ProviderSettings
from forge.setup.model_probe import ModelProbe
from tests.support.wire import Reply, call, error, finish

READ = call("read_file", path="colour.txt")


@pytest.fixture
def probe(wire, runner):
    models = Models({})

    def probe(*replies, model="wire", **options):
        wire.play(*replies)
        provider = ProviderSettings(kind="openai-chat", base_url=wire.url, default_model=model, **options)
        return runner.run(ModelProbe(ModelCaller(models(provider), model, provider, "key")).describe())

    yield probe
    runner.run(models.close())


def test_a_round_trip_reports_caching_vision_and_the_price(probe, wire):
    cached = Reply(finish().calls, cached_tokens=80)
    assert probe(READ, cached, Reply(text="Green and yellow."), model="claude-sonnet-4-5").split("; ") == [
        "claude-sonnet-4-5 called a tool and replied to its result",
        "caching: 80 tokens were read from it",
        "vision: yes",
        "price: $3 in and $15 out for a million tokens",
        "this test: 250 tokens, $0.0011",
    ]
    first, second, third = (request["messages"] for request in wire.requests)
    assert second[:2] == first and second[3]["tool_call_id"] == second[2]["tool_calls"][0]["id"]
    assert third[1]["content"][1]["image_url"]["url"].startswith("data:image/png;base64,")


@pytest.mark.parametrize(
    ("last_replies", "options", "vision"),
    [
        ([Reply(text="Red and blue.")], {}, "vision: it did not see the image"),
        ([error(400, "image input is not supported")], {}, "image input is not supported"),
        ([], {"vision": False}, "vision: off"),
    ],
)
def test_a_model_with_no_cache_vision_or_price_still_passes(probe, wire, last_replies, options, vision):
    said = probe(READ, Reply(text="blue"), *last_replies, **options)
    assert all(words in said for words in (vision, "caching: none seen", "price: unknown")) and "$" not in said
    assert len(wire.requests) == 2 + len(last_replies)


@pytest.mark.parametrize(
    ("replies", "words"),
    [
        ([Reply(text="Sure!")], "no usable tool call.*provider.replies"),
        ([Reply(finish_reason="length")], "Raise provider.max_output_tokens"),
        ([READ, error(400, "tool messages are unknown here")], "tool messages are unknown here"),
        ([error(400, "context length exceeded")], "a context of well over"),
        ([error(529, "Overloaded")], "Overloaded"),
    ],
)
def test_a_round_trip_that_fails_names_the_model_and_is_not_retried(probe, wire, replies, words):
    with pytest.raises(NeedsPerson, match=f"^wire: .*{words}") as raised:
        probe(*replies)
    assert "resume" not in str(raised.value)
    assert len(wire.requests) == len(replies)
