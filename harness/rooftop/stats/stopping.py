"""Sequential stopping of a cell at a target precision, with intervals adjusted for the repeated looks."""

import math

from rooftop.stats.rates import compute_wilson_interval_from_rate

Z_STOPPED = 2.24
"""Replaces 1.96, so that Wilson's interval keeps 95% coverage under this rule. See benchmarks/precision.py."""
MIN_ROUND_SIZE = 6


def is_interval_within_half_width(events: int, n: int, half_width: float) -> bool:
    low, high = compute_wilson_interval_from_rate(events / n, n, Z_STOPPED) if n else (0, 1)
    return high - low <= 2 * half_width


def compute_trials_per_interim_analysis(variant_count: int) -> int:
    """Return the number of trials between two looks, which is a multiple of `variant_count`."""
    return variant_count * math.ceil(MIN_ROUND_SIZE / variant_count)


def compute_min_trial_count(variant_count: int, half_width: float) -> int:
    """Return the fewest trials, in whole rounds, with which a cell can reach `half_width`."""
    min_count = Z_STOPPED**2 * (1 / (2 * half_width) - 1)
    return compute_trials_per_interim_analysis(variant_count) * max(
        1, math.ceil(min_count / compute_trials_per_interim_analysis(variant_count))
    )
