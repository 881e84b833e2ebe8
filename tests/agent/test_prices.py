import pytest

from agent.prices import priced, prices_of
from contracts.conversation import Usage
from contracts.settings.kinds import CHAT_SERVICES, MODEL_KINDS
from contracts.settings.models import ProviderSettings

USAGE = Usage(calls=1, input_tokens=1000, output_tokens=100, cache_read_tokens=10_000, cache_write_tokens=2000)
SONNET_COST = (1000 * 3 + 100 * 15 + 10_000 * 0.3 + 2000 * 3.75) / 1e6
GATEWAY = {"kind": "openai-chat", "base_url": "https://llm.example.com/v1"}


def usage_at(model, **provider):
    return priced(USAGE, ProviderSettings(default_model=model, **provider), model)


@pytest.mark.parametrize(
    ("model", "provider"),
    [
        ("claude-sonnet-4-5", {"kind": "anthropic"}),
        ("claude-sonnet-4-5@20250929", {"kind": "anthropic", "platform": "vertex"}),
        ("anthropic/claude-sonnet-4.5", {"kind": "openai-chat", "base_url": CHAT_SERVICES["openrouter"].url}),
        ("claude-sonnet-4-5", GATEWAY),
        ("anthropic/claude-sonnet-4-5", GATEWAY),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", GATEWAY),
        ("anthropic/claude-sonnet-4.5:nitro", GATEWAY),
    ],
)
def test_each_kind_of_token_has_its_list_price_wherever_the_model_is_bought(model, provider):
    assert usage_at(model, **provider).cost_usd == pytest.approx(SONNET_COST)


def test_a_clouds_own_price_comes_before_the_makers():
    on_bedrock = usage_at("anthropic.claude-opus-5-6", kind="anthropic", platform="bedrock")
    assert on_bedrock.cost_usd == pytest.approx(usage_at("claude-opus-5-6", kind="anthropic").cost_usd * 1.1)


def test_the_operators_price_comes_before_the_list():
    prices = {"claude-sonnet-4-5": {"input": 1, "output": 10}}
    assert usage_at("claude-sonnet-4-5", kind="anthropic", prices=prices).cost_usd == pytest.approx(0.014)


@pytest.mark.parametrize("kind", [name for name, kind in MODEL_KINDS.items() if kind.key_variable])
def test_each_default_model_has_a_price(kind):
    provider = ProviderSettings(kind=kind)
    assert prices_of(provider, provider.model).output > 0


@pytest.mark.parametrize(
    ("model", "provider"),
    [
        ("claude-opus-99", {"kind": "anthropic"}),
        ("gpt-oss-120b", GATEWAY),
        ("名前 (", GATEWAY),
        ("anthropic/claude-sonnet-4.5:free", {"kind": "openai-chat", "base_url": CHAT_SERVICES["openrouter"].url}),
        ("claude-sonnet-4-5-distill-qwen:8b", GATEWAY),
        ("claude-sonnet-4-5-distill", GATEWAY),
    ],
)
def test_an_unknown_price_is_said_to_be_unknown(model, provider):
    usage = usage_at(model, **provider)
    assert (usage.cost_usd, usage.unpriced_calls, usage.cost_in_words) == (None, 1, "price unknown")


@pytest.mark.parametrize(
    ("usage", "words"),
    [
        (Usage(calls=3, unpriced_calls=2, cost_usd=1234.5), "$1,234.50 (price unknown for 2 of the calls)"),
        (Usage(calls=1, cost_usd=0.0123), "$0.0123"),
        (Usage(calls=1, cost_usd=0.00001), "under $0.0001"),
        (usage_at("claude-sonnet-4-5", kind="local"), "no charge"),
    ],
)
def test_a_cost_is_never_rounded_or_summed_to_a_false_figure(usage, words):
    assert usage.cost_in_words == words
