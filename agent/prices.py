"""Prices a model call: from the operator's settings, else from the list that the genai-prices package carries."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from contracts.conversation import Usage
from contracts.settings.kinds import maker_of
from contracts.settings.models import Prices, ProviderSettings

_SAMPLE_TOKENS = 1000  # few enough for a list's lowest tier
_RESELLERS_PREFIX = re.compile(r"^([a-z]+[./])+")  # as in us.anthropic.claude-... or anthropic/claude-...
# Words that makers and gateways add to a listed name for the same model. Bedrock's names end in -v1:0.
_VARIANT_WORDS = {
    *("v", "latest", "preview", "exp", "chat", "codex", "max", "customtools", "thinking", "high"),
    *("beta", "nitro", "floor", "online", "exacto"),
}


def priced(usage: Usage, provider: ProviderSettings, model: str) -> Usage:
    cost = _cost(usage, provider, model)
    if cost is None and not provider.traits.is_free:
        return usage.but(unpriced_calls=usage.calls)
    return usage.but(cost_usd=cost)


def prices_of(provider: ProviderSettings, model: str) -> Prices | None:
    """What a short request's input and output cost. None if the price is unknown."""
    input_cost = _cost(Usage(input_tokens=_SAMPLE_TOKENS), provider, model)
    output_cost = _cost(Usage(output_tokens=_SAMPLE_TOKENS), provider, model)
    if input_cost is None or output_cost is None:
        return None
    samples_in_a_million = 1_000_000 / _SAMPLE_TOKENS
    return Prices(input=input_cost * samples_in_a_million, output=output_cost * samples_in_a_million)


def _cost(usage: Usage, provider: ProviderSettings, model: str) -> float | None:
    if prices := provider.prices.get(model):
        return _at_given_prices(usage, prices)
    for listed_name, seller in _listings(provider, model):
        with suppress(LookupError):
            return _at_list_prices(usage, listed_name, seller)
    return None


def _at_given_prices(usage: Usage, prices: Prices) -> float:
    millionths = (
        usage.input_tokens * prices.input
        + usage.output_tokens * prices.output
        + usage.cache_read_tokens * (prices.input if prices.cache_read is None else prices.cache_read)
        + usage.cache_write_tokens * (prices.input if prices.cache_write is None else prices.cache_write)
    )
    return millionths / 1_000_000


def _listings(provider: ProviderSettings, model: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Whose price list may apply, the most exact first. An open model on someone's own server is on no list."""
    if provider.is_local:
        return
    if provider.cloud:
        yield model, {"provider_id": provider.cloud.seller}
    elif provider.base_url is None:
        yield model, {"provider_id": provider.traits.vendor}
    elif provider.base_url.startswith("https:"):
        yield model, {"provider_api_url": provider.base_url}
    makers_name = _RESELLERS_PREFIX.sub("", model)
    maker = maker_of(makers_name)
    if maker and _is_sold_by(maker.seller, makers_name):
        yield makers_name, {"provider_id": maker.seller}


def _is_sold_by(seller: str, model: str) -> bool:
    """The list matches the beginning of a name, which a distilled model or a free tier shares with the maker's own."""
    import genai_prices

    try:
        listed = genai_prices.calc_price(genai_prices.Usage(), model, provider_id=seller).model
    except LookupError:
        return False
    return _words_in(model) <= _words_in(listed.id) | _VARIANT_WORDS


def _words_in(name: str) -> set[str]:
    return set(re.findall("[a-z]+", name.lower()))


def _at_list_prices(usage: Usage, model: str, seller: dict[str, Any]) -> float:
    import genai_prices

    counts = genai_prices.Usage(
        input_tokens=usage.input_tokens + usage.cache_read_tokens + usage.cache_write_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
    )
    found = genai_prices.calc_price(counts, model, **seller)
    # The list also has entries with no price. OpenRouter marks the models that really cost nothing.
    if not found.model_price.input_mtok and not model.endswith(":free"):
        raise LookupError(model)
    return float(found.total_price)
