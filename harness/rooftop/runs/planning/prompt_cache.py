"""Choose prompt cache breakpoints where they lower the cost, and estimate the saving. A model does not see them."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace

from rooftop.core.calls import Call
from rooftop.core.planned_calls import CHARACTERS_PER_TOKEN, PlannedCall
from rooftop.runs.planning.token_estimate import InputTokenEstimator
from rooftop_agents.abilities import PromptCaching
from rooftop_agents.reply import Usage
from rooftop_agents.request import Cache


def get_cache_prefix(call: Call) -> Hashable:
    """Return the parts of `call` that precede the text of its first message."""
    return call.system, call.speeches[0].image, repr(call.schema), *(tool.name for tool in call.tools)


class CachePlan:
    """One model's breakpoints: after a prefix that enough `calls` share, and after a dialogue that may continue."""

    def __init__(self, caching: PromptCaching, estimator: InputTokenEstimator, calls: Iterable[PlannedCall]) -> None:
        self._caching, self._estimator = caching, estimator
        self._prefix_use_counts: Counter[Hashable] = Counter()
        self._continued_dialogues: set[tuple[Hashable, str]] = set()
        for _, _, call, copy_count in calls:
            if len(call.speeches) == 1:
                self._prefix_use_counts[get_cache_prefix(call)] += copy_count
            else:
                self._continued_dialogues.add((get_cache_prefix(call), call.speeches[0].text))

    def choose_cache_breakpoints(self, call: Call) -> Cache | None:
        """Return the breakpoints of `call`, or None if its request needs no cache settings."""
        caching, prefix = self._caching, get_cache_prefix(call)
        # A breakpoint on too short a prefix is ignored and costs nothing, so the upper estimate is used.
        token_count = self._estimator.estimate_max_tokens(call)
        if token_count < caching.min_prefix_tokens:
            return None
        use_count = self._prefix_use_counts[prefix]
        cached_cost = caching.write_factor + caching.read_factor * (use_count - 1)
        is_cheaper = use_count > 1 and cached_cost < use_count
        is_long_enough = token_count - _estimate_first_message_tokens(call) >= caching.min_prefix_tokens
        cache = Cache(
            shared=is_cheaper and is_long_enough and len(call.speeches) == 1,
            dialogue=(prefix, call.speeches[0].text) in self._continued_dialogues,
        )
        return cache if cache.shared or cache.dialogue or caching.writes_by_default else None

    def simulate_usage(self, calls: Iterable[PlannedCall], estimate_tokens: Callable[[Call], int]) -> Usage:
        """Return the total input usage of `calls`, made in order, with the sizes that `estimate_tokens` gives."""
        min_tokens = self._caching.min_prefix_tokens
        cached_prefixes: set[Hashable] = set()
        cached_tokens_by_trial: dict[str, int] = {}
        total_tokens = total_read_tokens = total_written_tokens = 0
        for key, _, call, copy_count in calls:
            token_count = estimate_tokens(call)
            prefix_tokens = token_count - _estimate_first_message_tokens(call)
            cache = self.choose_cache_breakpoints(call) or Cache()
            read_tokens = stored_tokens = 0
            if len(call.speeches) > 1:
                read_tokens = stored_tokens = copy_count * cached_tokens_by_trial.pop(key.trial, 0)
            if cache.shared and prefix_tokens >= min_tokens:
                prefix = get_cache_prefix(call)
                hit_count = copy_count if prefix in cached_prefixes else copy_count - 1
                read_tokens, stored_tokens = hit_count * prefix_tokens, copy_count * prefix_tokens
                cached_prefixes.add(prefix)
            if cache.dialogue and token_count >= min_tokens:
                stored_tokens = copy_count * token_count
                cached_tokens_by_trial[key.trial] = token_count
            total_tokens += copy_count * token_count
            total_read_tokens += read_tokens
            total_written_tokens += stored_tokens - read_tokens
        return Usage(
            total_tokens, output_tokens=0, cached_tokens=total_read_tokens, cache_write_tokens=total_written_tokens
        )


def estimate_mean_usage(
    caching: PromptCaching | None, estimator: InputTokenEstimator, calls: Sequence[PlannedCall]
) -> Usage:
    """Return the mean input usage of `calls`, with a conservative share of cached tokens.

    The share depends on the answers, since a short dialogue may never reach `min_prefix_tokens`. So both long and short
    dialogues are simulated, and the smaller saving is used.
    """
    total_tokens = sum(estimator.estimate_tokens(planned.call) * planned.copy_count for planned in calls)
    mean_tokens = total_tokens // sum(planned.copy_count for planned in calls)
    uncached_usage = Usage(input_tokens=mean_tokens, output_tokens=0)
    if caching is None or not mean_tokens:
        return uncached_usage

    def compute_relative_cache_surcharge(usage: Usage) -> float:
        surcharge = (caching.read_factor - 1) * usage.cached_tokens + (
            caching.write_factor - 1
        ) * usage.cache_write_tokens
        return surcharge / max(usage.input_tokens, 1)

    plan = CachePlan(caching, estimator, calls)
    costlier_usage = max(
        plan.simulate_usage(calls, estimator.estimate_tokens),
        plan.simulate_usage(calls, estimator.estimate_min_tokens),
        key=compute_relative_cache_surcharge,
    )
    scale = mean_tokens / max(costlier_usage.input_tokens, 1)
    return replace(
        uncached_usage,
        cached_tokens=int(costlier_usage.cached_tokens * scale),
        cache_write_tokens=int(costlier_usage.cache_write_tokens * scale),
    )


def _estimate_first_message_tokens(call: Call) -> int:
    return len(call.speeches[0].text) // CHARACTERS_PER_TOKEN
