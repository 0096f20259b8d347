"""Compute the cost of a call. An unknown price is None, never zero."""

import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace

lazy import genai_prices

from rooftop.models.agents import read_environment
from rooftop.models.specs import Model
from rooftop_agents.abilities import Abilities
from rooftop_agents.agent import BATCH, FLEX
from rooftop_agents.presets.clouds import get_regional_price_factor
from rooftop_agents.reply import Usage

type _PriceFunction = Callable[[Usage, str | None], float]

_BEDROCK_RELEASE_DATES = {
    "claude-haiku-4-5": "20251001",
    "claude-sonnet-4-5": "20250929",
    "claude-opus-4-5": "20251101",
}
"""Bedrock takes these names bare, and the price list has them only with their dates."""
_US_ONLY_FACTOR = 1.1
_SAMPLE_USAGE = Usage(input_tokens=1000, output_tokens=0)


@dataclass(frozen=True)
class Price:
    """A model's price. `price_tokens` takes a usage and a tier.

    A batch scales the standard price, and so does the flex tier unless `has_listed_flex_price`.
    `has_flex` is whether the model is known to be offered in the flex tier, so that an estimate may assume it.
    """

    price_tokens: _PriceFunction
    flex_factor: float = 1.0
    has_flex: bool = False
    batch_factor: float = 1.0
    has_listed_flex_price: bool = False

    def __call__(self, usage: Usage, tier: str | None = None) -> float:
        if tier == BATCH:
            return self.batch_factor * self.price_tokens(usage, None)
        if tier == FLEX and not self.has_listed_flex_price:
            return self.flex_factor * self.price_tokens(usage, None)
        return self.price_tokens(usage, tier)


def find_price(model: Model) -> Price | None:
    """Return the price in the settings of `model`, or else the one that genai-prices lists, or None."""
    abilities, name = model.abilities, _get_price_list_name(model.model)
    listed_price = _find_listed_price(abilities.price_list, name) if abilities.price_list else None
    if model.input_price is not None and model.output_price is not None:
        price_tokens = _build_custom_price(
            model.input_price, model.output_price, *_compute_cache_price_multipliers(abilities, listed_price)
        )
    elif abilities.free:
        return Price(lambda usage, tier: 0.0)
    elif listed_price:
        price_tokens = _scale_price(listed_price, get_regional_price_factor(model.model, read_environment()))
    else:
        return None
    has_flex = abilities.flex_factor < 1 and not _lacks_flex_tier(model.model)
    has_listed_flex_price = price_tokens(_SAMPLE_USAGE, FLEX) < price_tokens(_SAMPLE_USAGE, None)
    return Price(price_tokens, abilities.flex_factor, has_flex, abilities.batch_factor or 1.0, has_listed_flex_price)


def _get_price_list_name(model_id: str) -> str:
    provider, _, name = model_id.partition("/")
    if provider == "bedrock" and (date := _BEDROCK_RELEASE_DATES.get(name.rpartition(".")[2])):
        return f"{name}-{date}-v1:0"
    return name.removeprefix("models/") if provider == "google" else name


def _lacks_flex_tier(model_id: str) -> bool:
    """Return whether `model_id` is an OpenAI model without a flex price. Only some of its models have that tier."""
    openai_match = re.fullmatch(r"(?:openrouter/)?openai/(.+)", model_id)
    listed_price = _find_listed_price("openai", openai_match[1]) if openai_match else None
    return listed_price is not None and listed_price(_SAMPLE_USAGE, FLEX) >= listed_price(_SAMPLE_USAGE, None)


def _compute_cache_price_multipliers(abilities: Abilities, listed_price: _PriceFunction | None) -> tuple[float, float]:
    """Return the prices of a cache read and a cache write, relative to uncached input."""
    if listed_price and (uncached_usd := listed_price(_SAMPLE_USAGE, None)):
        read_usd = listed_price(replace(_SAMPLE_USAGE, cached_tokens=_SAMPLE_USAGE.input_tokens), None)
        write_usd = listed_price(replace(_SAMPLE_USAGE, cache_write_tokens=_SAMPLE_USAGE.input_tokens), None)
        return read_usd / uncached_usd, write_usd / uncached_usd
    return (abilities.caching.read_factor, abilities.caching.write_factor) if abilities.caching else (1, 1)


def _build_custom_price(
    input_price: float, output_price: float, read_factor: float, write_factor: float
) -> _PriceFunction:
    def price_tokens(usage: Usage, tier: str | None) -> float:
        tokens = usage.input_tokens + (read_factor - 1) * usage.cached_tokens
        tokens += (write_factor - 1) * usage.cache_write_tokens
        return (tokens * input_price + usage.output_tokens * output_price) / 1e6

    return price_tokens


def _scale_price(price_tokens: _PriceFunction, factor: float) -> _PriceFunction:
    """Apply the regional `factor`, and the surcharge of any usage that `is_us_only`."""
    return lambda usage, tier: factor * (_US_ONLY_FACTOR if usage.is_us_only else 1) * price_tokens(usage, tier)


def _find_listed_price(provider: str, name: str) -> _PriceFunction | None:
    def price_tokens(usage: Usage, tier: str | None) -> float:
        cached_tokens = min(usage.cached_tokens, usage.input_tokens)
        tokens = genai_prices.Usage(
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cache_read_tokens=cached_tokens,
            cache_write_tokens=min(usage.cache_write_tokens, usage.input_tokens - cached_tokens),
        )
        context = {"service_tier": tier} if tier not in (None, "standard") else None
        with warnings.catch_warnings(action="ignore"):
            return float(genai_prices.calc_price(tokens, name, provider_id=provider, price_context=context).total_price)

    try:
        has_price = price_tokens(Usage(1, 1), None) > 0
    except LookupError:
        return None
    # The list holds some models without a price, for which it gives 0.
    return price_tokens if has_price or name.endswith(":free") else None


def compute_cost_usd(price: Price | None, usage: Usage | None, tier: str | None = None) -> float | None:
    """Return the charge that the provider reported in `usage`, or else the price of its tokens in `tier`."""
    if usage is None:
        return None
    if usage.charged_usd is not None:
        return usage.charged_usd
    if price is None:
        return None
    try:
        # Some servers report 0 tokens when they do not count, since no request is empty.
        is_unreported = not usage.input_tokens and price(Usage(1, 1))
        return None if is_unreported else price(usage, tier)
    except ArithmeticError, LookupError, ValueError:
        return None


def compute_saved_usd(price: Price | None, usage: Usage | None, tier: str | None) -> float:
    """Return the saving from `tier` and the cache against the standard price. A cache write makes it negative."""
    if usage is None or not (tier in (FLEX, BATCH) or usage.cached_tokens or usage.cache_write_tokens):
        return 0.0
    token_usage = replace(usage, charged_usd=None)
    standard_usd = compute_cost_usd(price, replace(token_usage, cached_tokens=0, cache_write_tokens=0))
    paid_usd = compute_cost_usd(price, token_usage, tier)
    return 0.0 if standard_usd is None or paid_usd is None else standard_usd - paid_usd
