"""The trend of a rate along a numeric factor, and the value at which the rate crosses 0.5."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

lazy from scipy.optimize import isotonic_regression

from rooftop.stats.contrasts import Contrast
from rooftop.stats.rates import Interval, Rate
from rooftop.stats.tally import ClusterCounts

MIN_PAIRED_FRACTION = 0.9
"""A trend is paired if at least this fraction of the variants has a result at every level.

With many levels, a few early stops leave most variants incomplete. Pairing would then drop most trials, and the
estimate would not match the plotted curve.
"""


class Midpoint(NamedTuple):
    value: float
    ci: Interval


def build_trend_contrast(values: Sequence[float]) -> Contrast:
    """Return the weights for the mean rate above the mean of `values` minus the mean rate below it.

    A level's weight is its distance from the mean, so the test is that of the least-squares slope. Each side's weights
    sum to 1, which keeps the effect and its interval within [-1, 1].
    """
    mean = fmean(values)
    side_weight = sum(abs(value - mean) for value in values) / 2
    return tuple((index, (value - mean) / side_weight) for index, value in enumerate(values))


def find_50_percent_crossing(
    values: Sequence[float], levels: Sequence[ClusterCounts], *, rising: bool, z: float
) -> Midpoint | None:
    """Find where the rate crosses 0.5, by isotonic regression and linear interpolation between `values`.

    The interval runs between the nearest `levels` that are significantly below and above 0.5 for any outcome of the
    lost trials, so it assumes no curve shape. Return None without two such levels, or unless the observed rates cross
    0.5 exactly once.
    """
    rates = [level.compute_rate() for level in levels]
    if any(rate.rate is None for rate in rates) or count_50_percent_crossings(rates) != 1:
        return None
    fitted = isotonic_regression([rate.rate for rate in rates], weights=[rate.n for rate in rates], increasing=rising).x
    crossings = [
        left + (right - left) * (0.5 - left_rate) / (right_rate - left_rate)
        for (left, left_rate), (right, right_rate) in pairwise(zip(values, fitted.tolist(), strict=True))
        if left_rate != right_rate and min(left_rate, right_rate) <= 0.5 <= max(left_rate, right_rate)
    ]
    if not crossings:
        return None
    crossing, first_side = fmean(crossings), -1 if rising else 1
    sides = [(value, _test_rate_against_50_percent(level, z)) for value, level in zip(values, levels, strict=True)]
    before = [value for value, side in sides if side == first_side and value < crossing]
    after = [value for value, side in sides if side == -first_side and value > crossing]
    return Midpoint(crossing, (max(before), min(after))) if before and after else None


def count_50_percent_crossings(rates: Sequence[Rate]) -> int:
    """Count how often consecutive `rates` change sides of 0.5. A rate of exactly 0.5 is on neither side."""
    is_above = [2 * rate.count > rate.n for rate in rates if 2 * rate.count != rate.n]
    return sum(left != right for left, right in pairwise(is_above))


def _test_rate_against_50_percent(level: ClusterCounts, z: float) -> int:
    """Return 1 if the rate of `level` is significantly above 0.5, -1 if significantly below, and otherwise 0."""
    low, high = level.compute_lost_trial_bounds_interval(z) or (0, 1)
    if low > 0.5:
        return 1
    return -1 if high < 0.5 else 0
