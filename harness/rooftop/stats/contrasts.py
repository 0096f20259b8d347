"""Linear contrasts of rates, and their paired test for sides that share variants.

A side holds one tally for each variant. A stratum is one variant in one setting, with one tally for each side.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

from rooftop.stats import permutation
from rooftop.stats.clustering import compute_cluster_variance, compute_design_effect
from rooftop.stats.methods import InferenceMethod, SignificanceTest
from rooftop.stats.rates import Interval, Tally, compute_wilson_interval_from_rate, pool_tallies

ALPHA = 0.05

Contrast = tuple[tuple[int, float], ...]
"""The (side index, weight) terms of a contrast. Weights are +1 or -1, except in a trend."""
type Stratum = tuple[Tally, ...]

FIRST_MINUS_SECOND: Contrast = ((0, 1), (1, -1))

_MAX_Z = 8.0
_ROUNDING_DIGITS = 12


@dataclass(frozen=True)
class Effect:
    """The estimate of the contrast `signs` of `rates`, with its 95% interval and two-sided p-value.

    `smallest_p` is the minimum p-value that the design allows.
    """

    rates: tuple[float, ...]
    signs: Contrast
    ci: Interval
    p: float
    smallest_p: float | None
    method: InferenceMethod

    @property
    def difference(self) -> float:
        return apply_contrast(self.rates, self.signs)

    @property
    def cohens_h(self) -> float:
        return apply_contrast([2 * math.asin(math.sqrt(rate)) for rate in self.rates], self.signs)


def compute_paired_effect(
    variants: Sequence[Sequence[Stratum]], contrasts: Sequence[Contrast], selected: Contrast | None = None
) -> Effect:
    """Run the sign-flip test on the `selected` contrast, or else the largest of `contrasts`.

    Each item of `variants` holds the strata of one variant.
    """
    strata = [stratum for variant in variants for stratum in variant]
    rates, sizes = standardise_rates(strata)
    contrast = selected or select_largest_contrast(rates, contrasts)
    events = [[_sum_weighted_events(variant, side) for side in range(len(rates))] for variant in variants]
    differences = {
        candidate: [round(apply_contrast(row, candidate), _ROUNDING_DIGITS) for row in events]
        for candidate in contrasts
    }

    p = permutation.compute_max_sign_flip_p(list(differences.values()), observed=math.fsum(differences[contrast]))
    checked_by = None
    if any(len({n for _, n in stratum}) > 1 for stratum in strata):
        # With unequal sizes a variant's difference is skewed even when the rates are equal, which biases the
        # sign-flip test: for 1 trial against 18 at a rate of 0.1, the difference is negative five times in six.
        checked_p, checked_by = compute_trial_level_p(strata, contrast)
        p = max(p, min(1.0, checked_p * len(contrasts)))
    smallest_p = permutation.compute_min_sign_flip_p(len(variants))
    nonzero_count = sum(any(row) for row in zip(*differences.values(), strict=True))
    method = InferenceMethod(
        "sign_flip", checked_by, sampled=nonzero_count > permutation.MAX_EXACT_FLIP_CLUSTERS, contrasts=len(contrasts)
    )

    weights = [sum(map(_compute_stratum_weight, variant)) for variant in variants]
    totals = [pool_tallies([stratum[side] for stratum in strata]) for side, _ in contrast]
    design_effect = compute_design_effect(
        weights,
        between_variance=compute_cluster_variance(differences[contrast], weights),
        independent_variance=sum(sign**2 * rates[side] * (1 - rates[side]) / sizes[side] for side, sign in contrast),
        rare_event_count=sum(min(k, n - k) for k, n in totals),
    )
    ci = compute_contrast_interval(rates, [n / design_effect for n in sizes], contrast, len(contrasts))
    return Effect(tuple(rates), contrast, ci, max(p, smallest_p), smallest_p, method)


def standardise_rates(strata: Sequence[Stratum]) -> tuple[list[float], list[float]]:
    """Return each side's rate under common stratum weights, and each side's effective sample size.

    If lost trials leave the sides with different stratum sizes, pooled rates differ even when the sides agree in every
    stratum. With equal sizes, the result equals the pooled rates.
    """
    weights = [_compute_stratum_weight(stratum) for stratum in strata]
    total_weight = math.fsum(weights)
    rates, sizes = [], []
    for side in range(len(strata[0])):
        variance_factor = sum(weight**2 / stratum[side][1] for weight, stratum in zip(weights, strata, strict=True))
        rates.append(_sum_weighted_events(strata, side) / total_weight)
        sizes.append(total_weight**2 / variance_factor)
    return rates, sizes


def _compute_stratum_weight(stratum: Stratum) -> float:
    """Return the harmonic mean of the sizes in `stratum`. For two sides, this is the Mantel-Haenszel weight."""
    return round(len(stratum) / math.fsum(1 / n for _, n in stratum), _ROUNDING_DIGITS)


def _sum_weighted_events(strata: Sequence[Stratum], side: int) -> float:
    return math.fsum(_compute_stratum_weight(stratum) * (stratum[side][0] / stratum[side][1]) for stratum in strata)


def apply_contrast(values: Sequence[float], contrast: Contrast) -> float:
    return math.fsum(sign * values[side] for side, sign in contrast)


def select_largest_contrast(rates: Sequence[float], contrasts: Sequence[Contrast]) -> Contrast:
    return max(contrasts, key=lambda contrast: round(abs(apply_contrast(rates, contrast)), _ROUNDING_DIGITS))


def compute_contrast_interval(
    rates: Sequence[float], sizes: Sequence[float], contrast: Contrast, contrast_count: int = 1
) -> Interval:
    """Return the 95% interval of `contrast`, with Bonferroni's correction for a selection from `contrast_count`."""
    return _compute_newcombe_interval(rates, sizes, contrast, NormalDist().inv_cdf(1 - ALPHA / 2 / contrast_count))


def _compute_newcombe_interval(
    rates: Sequence[float], sizes: Sequence[float], contrast: Contrast, z: float
) -> Interval:
    """Combine the Wilson intervals of any number of `rates` by Newcombe's square-and-add method."""
    lower_margins, upper_margins = [], []
    for side, sign in contrast:
        lower, upper = sorted(
            sign * (end - rates[side]) for end in compute_wilson_interval_from_rate(rates[side], sizes[side], z)
        )
        lower_margins.append(lower)
        upper_margins.append(upper)
    centre = apply_contrast(rates, contrast)
    return centre - math.hypot(*lower_margins), centre + math.hypot(*upper_margins)


def compute_trial_level_p(strata: Sequence[Stratum], contrast: Contrast) -> tuple[float, SignificanceTest]:
    """Return a p-value for `contrast` that treats the trials as independent, and the name of the test."""
    if len(contrast) > 2:
        return compute_score_test_p(*standardise_rates(strata), contrast), "score"
    (a, _), (b, _) = contrast
    return permutation.compute_stratified_fisher_p(
        [(stratum[a], stratum[b]) for stratum in strata]
    ), "stratified_fisher"


def compute_score_test_p(rates: Sequence[float], sizes: Sequence[float], contrast: Contrast) -> float:
    """Find by bisection the significance level at which the continuity-corrected interval just includes zero."""
    continuity_correction = max(0.5 * abs(sign) / sizes[side] for side, sign in contrast)
    upper_z, lower_z = _MAX_Z, 0.0
    for _ in range(40):
        z = (upper_z + lower_z) / 2
        low, high = _compute_newcombe_interval(rates, sizes, contrast, z)
        if low - continuity_correction <= 0 <= high + continuity_correction:
            upper_z = z
        else:
            lower_z = z
    return 2 * NormalDist().cdf(-lower_z)
