"""Power analysis. Each variant's rate is drawn from a beta distribution with a given intra-class correlation (ICC)."""

import functools
import itertools
import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

lazy import numpy as np
lazy from numpy.typing import NDArray
lazy from scipy.special import stdtr, stdtrit

from rooftop.stats import permutation
from rooftop.stats.clustering import compute_design_effect
from rooftop.stats.contrasts import ALPHA, Contrast
from rooftop.stats.factorial import compute_factorial_effect
from rooftop.stats.rates import compute_clustered_interval, compute_wilson_interval_from_rate

TARGET_POWER = 0.8
DEFAULT_ICC, HIGH_ICC = 0.1, 0.3
"""The moderate and the high intra-class correlation that a plan assumes."""

type VariantSizes = tuple[tuple[str, int], ...]
"""One side of a comparison: each variant, with its number of trials."""
type _PowerFunction = Callable[[float], float]
"""Maps a true difference to the probability that the test is significant."""

_SIMULATED_STUDY_COUNT = 2_000
_SIMULATION_ERROR = math.sqrt(TARGET_POWER * (1 - TARGET_POWER) / _SIMULATED_STUDY_COUNT)
_MAX_QUANTISED_DIFFERENCE = 20
_MIN_CANDIDATE_Z = 1.8
# Above these sizes the large-sample approximation is accurate, and simulation would be slow.
_MAX_SIMULATED_VARIANTS = 32
_MAX_SIMULATED_STRATA = 128
_MAX_SIMULATED_FISHER_TRIALS = 60


@dataclass(frozen=True)
class DetectableDifference:
    """`difference` is the smallest around 0.5 with 80% power, in steps of 0.01, or None if there is none.

    `smallest_p` is the minimum p-value of the design, and `within_reach` whether it is significant after correction.
    """

    difference: float | None
    smallest_p: float
    within_reach: bool


@functools.lru_cache(maxsize=64)
def compute_detectable_difference(
    blocks: tuple[tuple[VariantSizes, ...], ...], contrasts: tuple[Contrast, ...], family_size: int, icc: float
) -> DetectableDifference:
    """Return the minimum detectable difference for `blocks`, with the true effect in the first of `contrasts`.

    It is conservative in two ways. The other `family_size - 1` comparisons are null, so Holm's strictest level applies.
    And variant effects are independent between the sides, so pairing gains no power.
    """
    contrast = contrasts[0]
    extreme_blocks = [
        [{variant: (n if (index, 1) in contrast else 0, n) for variant, n in side} for index, side in enumerate(block)]
        for block in blocks
    ]
    extreme_effect = compute_factorial_effect(extreme_blocks, contrasts, contrast)
    if extreme_effect is None or family_size < 1 or not 0 <= icc < 1:
        raise ValueError(
            f"every side needs a trial, family_size must be >= 1 (got {family_size}) and icc in [0, 1) (got {icc})"
        )
    if extreme_effect.p * family_size >= ALPHA:
        return DetectableDifference(difference=None, smallest_p=extreme_effect.p, within_reach=False)

    sides = [[block[index] for index, _ in contrast] for block in blocks]
    alpha = ALPHA / family_size / len(contrasts)
    compute_power = _select_power_function(
        sides, [int(sign) for _, sign in contrast], icc, alpha, is_paired=extreme_effect.method.test == "sign_flip"
    )
    steps = range(50 * len(contrast))
    points = bisect_left(
        steps, True, lo=1, key=lambda step: compute_power(step / 100) >= TARGET_POWER + _SIMULATION_ERROR
    )
    return DetectableDifference(
        difference=points / 100 if points in steps else None, smallest_p=extreme_effect.p, within_reach=True
    )


def estimate_half_width(sizes: Sequence[int], icc: float = DEFAULT_ICC) -> float:
    """Return the expected half-width of a cell's interval at a rate of 0.5, with `sizes` trials on its variants."""
    studies = _sample_event_counts(sizes, 0.5, icc, max(1, 6_000 // len(sizes)), seed=0).tolist()
    intervals = [
        compute_clustered_interval(list(zip(row, sizes, strict=True)))
        or compute_wilson_interval_from_rate(0.5, sizes[0])
        for row in studies
    ]
    return math.fsum(high - low for low, high in intervals) / (2 * len(intervals))


def compute_min_variant_count(family_size: int) -> int:
    """Return the fewest shared variants with which the sign-flip test can reach Holm's strictest level."""
    return 1 + math.ceil(math.log2(family_size / ALPHA))


def _select_power_function(
    blocks: Sequence[Sequence[VariantSizes]], signs: Sequence[int], icc: float, alpha: float, is_paired: bool
) -> _PowerFunction:
    if is_paired:
        shared = [_find_shared_variants(block) for block in blocks]
        variants = {variant for side in shared for variant, _ in side}
        if len(variants) <= _MAX_SIMULATED_VARIANTS and sum(map(len, shared)) <= _MAX_SIMULATED_STRATA:
            return _build_sign_flip_power(shared, signs, icc, alpha)
        blocks = [[side] * len(signs) for side in shared]
    trial_counts = [n for block in blocks for side in block for _, n in side]
    if len(trial_counts) == 2 and max(trial_counts) <= _MAX_SIMULATED_FISHER_TRIALS:
        return _build_fisher_power(trial_counts[0], trial_counts[1], alpha)
    return _build_large_sample_power(blocks, icc, alpha)


def _find_shared_variants(block: Sequence[VariantSizes]) -> VariantSizes:
    """Return the variants that every side of `block` has, each with its minimum trial count over the sides."""
    sides = [dict(side) for side in block]
    shared = [variant for variant in sides[0] if all(variant in side for side in sides)]
    return tuple((variant, min(side[variant] for side in sides)) for variant in shared)


def _sample_event_counts(
    sizes: Sequence[int], rate: float, icc: float, study_count: int, seed: int
) -> NDArray[np.int64]:
    """Return event counts with one row for each study and one column for each variant."""
    rng = np.random.default_rng(seed)
    shape = (study_count, len(sizes))
    rates = rng.beta(rate * (1 / icc - 1), (1 - rate) * (1 / icc - 1), shape) if icc else np.full(shape, rate)
    return rng.binomial(sizes, rates)


def _compute_count_pmf(trial_count: int, rate: float, icc: float) -> NDArray[np.float64]:
    """Return the beta-binomial probability of each event count from 0 to `trial_count`."""
    dispersion = icc / (1 - icc)
    events = np.arange(trial_count)
    non_events = trial_count - 1 - events
    successive_ratios = (
        (non_events + 1) / (events + 1) * (rate + events * dispersion) / (1 - rate + non_events * dispersion)
    )
    log_weights = np.cumulative_sum(np.log(successive_ratios), include_initial=True)
    weights: NDArray[np.float64] = np.exp(log_weights - log_weights.max())
    return weights / math.fsum(weights)


def _compute_contrast_quantiles(
    probabilities: NDArray[np.float64], sizes: Sequence[int], signs: Sequence[int], difference: float, icc: float
) -> NDArray[np.int64]:
    """Return the quantiles at `probabilities` of one variant's signed sum of event counts.

    The variant has `sizes` trials on each side of its blocks. The counts are independent, so their PMFs are convolved.
    """
    value_count = len(signs) * sum(sizes) + 1
    spectrum = np.ones(value_count // 2 + 1, dtype=complex)
    for trial_count, sign in itertools.product(sizes, signs):
        pmf = _compute_count_pmf(trial_count, 0.5 + sign * difference / len(signs), icc)
        spectrum *= np.fft.rfft(pmf[::sign], value_count)
    cdf = np.fft.irfft(spectrum, value_count).clip(min=0).cumsum()
    min_value = -signs.count(-1) * sum(sizes)
    return min_value + np.searchsorted(cdf[:-1], probabilities).astype(np.int64)


def _build_sign_flip_power(
    blocks: Sequence[VariantSizes], signs: Sequence[int], icc: float, alpha: float
) -> _PowerFunction:
    sizes_by_variant: dict[str, list[int]] = defaultdict(list)
    for variant, trial_count in sorted(itertools.chain(*blocks)):
        sizes_by_variant[variant].append(trial_count)
    # Every difference uses the same uniform draws. Variants with equal sizes share one distribution.
    rng = np.random.default_rng(1)
    draws_by_sizes = {
        sizes: rng.random((_SIMULATED_STUDY_COUNT, variant_count))
        for sizes, variant_count in Counter(map(tuple, sizes_by_variant.values())).items()
    }

    def compute_power(difference: float) -> float:
        by_variant = np.hstack(
            [
                _compute_contrast_quantiles(draws, sizes, signs, difference, icc)
                for sizes, draws in draws_by_sizes.items()
            ]
        )
        squared_z = by_variant.sum(axis=1) ** 2 / (by_variant**2).sum(axis=1).clip(min=1)
        # The exact test is slow, so it gets only the undecided studies, with quantised differences.
        # By Hoeffding's inequality, its p-value is at most 2 exp(-z^2 / 2).
        is_significant = squared_z > 2 * math.log(2 / alpha)
        candidates = by_variant[~is_significant & (squared_z > _MIN_CANDIDATE_Z**2)]
        quantum = math.ceil(np.abs(candidates).max(initial=1) / _MAX_QUANTISED_DIFFERENCE)
        p_values = permutation.compute_batch_sign_flip_p(np.rint(candidates / quantum).astype(np.int64))
        return int(is_significant.sum() + (p_values < alpha).sum()) / _SIMULATED_STUDY_COUNT

    return compute_power


def _build_fisher_power(n_a: int, n_b: int, alpha: float) -> _PowerFunction:
    def compute_power(difference: float) -> float:
        a = _sample_event_counts([n_a], 0.5 + difference / 2, 0, _SIMULATED_STUDY_COUNT, seed=1).ravel().tolist()
        b = _sample_event_counts([n_b], 0.5 - difference / 2, 0, _SIMULATED_STUDY_COUNT, seed=2).ravel().tolist()
        tables = Counter(zip(a, b, strict=True))
        significant_count = sum(
            repeat_count
            for (k_a, k_b), repeat_count in tables.items()
            if permutation.compute_fisher_p((k_a, n_a), (k_b, n_b)) < alpha
        )
        return significant_count / _SIMULATED_STUDY_COUNT

    return compute_power


def _build_large_sample_power(blocks: Sequence[Sequence[VariantSizes]], icc: float, alpha: float) -> _PowerFunction:
    """Return a t approximation of the power at the effective sample sizes, with a continuity correction."""
    sides = [[n for side in side_by_block for _, n in side] for side_by_block in zip(*blocks, strict=True)]
    variant_counts = [
        len({variant for side in side_by_block for variant, _ in side}) for side_by_block in zip(*blocks, strict=True)
    ]
    effective_sizes = [
        _estimate_effective_sample_size(sizes, icc) if count > 1 else sum(sizes)
        for sizes, count in zip(sides, variant_counts, strict=True)
    ]
    degrees_of_freedom = max(
        1, sum((count if count > 1 else sum(sizes)) - 1 for sizes, count in zip(sides, variant_counts, strict=True))
    )

    def compute_power(difference: float) -> float:
        rate = 0.5 + difference / len(sides)
        variance_factor = sum(1 / n for n in effective_sizes)
        critical_difference = (
            stdtrit(degrees_of_freedom, 1 - alpha / 2) * math.sqrt(variance_factor / 4) + variance_factor / 2
        )
        return float(
            stdtr(
                degrees_of_freedom, (difference - critical_difference) / math.sqrt(rate * (1 - rate) * variance_factor)
            )
        )

    return compute_power


def _estimate_effective_sample_size(sizes: Sequence[int], icc: float) -> float:
    """Return the expected effective sample size of clusters with these `sizes` and this `icc`."""
    weighted_mean_size = sum(n * n for n in sizes) / sum(sizes)
    inflation = 1 + (weighted_mean_size - 1) * icc
    return sum(sizes) / max(
        inflation,
        compute_design_effect(
            sizes, between_variance=inflation, independent_variance=1, rare_event_count=sum(sizes) / 2
        ),
    )
