"""Per-model overrides of a provider's capabilities, and warnings about settings."""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache

from rooftop_agents.abilities import Abilities, ImageLimits, ImagePatches, PromptCaching
from rooftop_agents.agent import Settings
from rooftop_agents.validation import provider_limits
from rooftop_agents.wires import anthropic

_CLAUDE = r"(anthropic/|(bedrock|vertex)/(?=.*claude))"
_ANY_CLAUDE = rf"({_CLAUDE}|openrouter/anthropic/)"
_ANY_GPT = r"(openai/|azure/|openrouter/openai/|bedrock/.*openai\.(?=gpt-(?!oss)))"

# In each table, the first pattern that matches counts.
_CACHING = (
    (rf"{_ANY_CLAUDE}.*(fable|mythos)-5[-.][1-9]\b", PromptCaching(512, write_factor=1.25, read_factor=0.025)),
    (rf"{_ANY_CLAUDE}.*(opus|sonnet)-5[-.][5-9]\b", PromptCaching(512, write_factor=1.25, read_factor=0.05)),
    (rf"{_ANY_CLAUDE}.*(-5[-.][5-9]\b|opus-5|fable|mythos)", PromptCaching(512, write_factor=1.25, read_factor=0.1)),
    (rf"{_ANY_CLAUDE}.*opus-4[-.]7", PromptCaching(2048, write_factor=1.25, read_factor=0.1)),
    (rf"{_ANY_CLAUDE}.*(haiku|opus-4[-.][56])", PromptCaching(4096, write_factor=1.25, read_factor=0.1)),
    (_ANY_CLAUDE, PromptCaching(1024, write_factor=1.25, read_factor=0.1)),
    (r"openai/gpt-6\.[1-9]", PromptCaching(1024, write_factor=1.25, read_factor=0.05, writes_by_default=True)),
    (r"openai/gpt-(5\.[6-9]|[6-9])", PromptCaching(1024, write_factor=1.25, read_factor=0.1, writes_by_default=True)),
)
_IMAGE_PATCHES = (
    (rf"{_ANY_CLAUDE}.*claude-(3|\w+-4(?![-.][7-9]\b))", ImagePatches(side_px=28, max_patch_count=1568)),
    (_ANY_CLAUDE, ImagePatches(side_px=28, max_patch_count=4784)),
    (rf"{_ANY_GPT}gpt-5\.4", ImagePatches(side_px=32, max_patch_count=2500, tokens_per_patch=1.2)),
    (rf"{_ANY_GPT}gpt-5\.5", ImagePatches(side_px=32, max_patch_count=10_000, tokens_per_patch=1.2)),
    (rf"{_ANY_GPT}gpt-(5\.[6-9]|[6-9])", ImagePatches(side_px=32, max_patch_count=30_000, tokens_per_patch=1.2)),
)
_SCHEMAS = ((_ANY_CLAUDE, provider_limits.CLAUDE_LIMITS), (_ANY_GPT, provider_limits.OPENAI_LIMITS))
_IMAGE_LIMITS = (
    (r"groq/qwen/qwen3\.8-27b", ImageLimits(max_request_bytes=4 * 2**20, max_image_count=3)),
    (
        r"(bedrock|vertex)/.*claude",
        ImageLimits(max_side_px=8000, max_image_bytes=5 * 2**20, reduced_side_limit=(20, 2000)),
    ),
)
_FLEX_FACTORS = ((r"openrouter/(?!openai/|google/)", 1.0),)

_LOW_DEFAULT_LIMIT_MODELS = r"together/|groq/.*gpt-oss|mistral/.*glm"
_TEMPERATURE_IGNORING_MODELS = r".*gemini-(3\.5-flash-lite|3\.[6-9]|[4-9])"
_OPT_IN_THINKING_MODELS = rf"{_CLAUDE}.*(opus|sonnet)-4-[6-9]"


@lru_cache(maxsize=256)
def apply_model_overrides(abilities: Abilities, model_id: str) -> Abilities:
    """Return the provider's `abilities` with the overrides that match `model_id`."""

    def look_up_override[T](table: Iterable[tuple[str, T]], default: T) -> T:
        return next((value for pattern, value in table if re.match(pattern, model_id)), default)

    return replace(
        abilities,
        caching=look_up_override(_CACHING, abilities.caching),
        image_patches=look_up_override(_IMAGE_PATCHES, abilities.image_patches),
        images=look_up_override(_IMAGE_LIMITS, abilities.images),
        schemas=look_up_override(_SCHEMAS, abilities.schemas),
        flex_factor=look_up_override(_FLEX_FACTORS, abilities.flex_factor),
    )


def get_output_token_limit(model_id: str, settings: Settings) -> int | None:
    """Return the output token limit that is sent for `model_id`, or None if only the server limits the reply."""
    return anthropic.get_max_tokens(settings) if re.match(_CLAUDE, model_id) else settings.max_tokens


def find_setting_warnings(model_id: str, settings: Settings) -> list[str]:
    """Return a warning for each value in `settings`, set or unset, that has a silent and unexpected effect."""
    warnings = []
    if settings.max_tokens is None and re.match(_LOW_DEFAULT_LIMIT_MODELS, model_id):
        warnings.append(
            "Without max_tokens, this provider cuts replies off at 2,048 or 4,096 tokens, reasoning included."
        )
    if settings.temperature is not None and re.match(_TEMPERATURE_IGNORING_MODELS, model_id):
        warnings.append("This model is reported to accept temperature and ignore it, so do not report it as set.")
    if re.match(_OPT_IN_THINKING_MODELS, model_id):
        if settings.reasoning:
            warnings.append("reasoning=summary switches this model's thinking on, which may change its answers.")
        elif settings.effort:
            warnings.append("effort alone does not make this model think. Add reasoning=summary to switch thinking on.")
    return warnings
