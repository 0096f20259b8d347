"""Differences between rates, with 95% intervals and two-sided p-values."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import overload

from rooftop.stats import permutation
from rooftop.stats.clustering import Z_95, compute_cluster_variance, compute_design_effect
from rooftop.stats.contrasts import FIRST_MINUS_SECOND, Effect, compute_contrast_interval, compute_paired_effect
from rooftop.stats.methods import InferenceMethod
from rooftop.stats.rates import Interval, Tally, check_tally, compute_effective_sample_size, pool_tallies


def drop_empty_variants[Variant: Hashable](side: Mapping[Variant, Tally]) -> dict[Variant, Tally]:
    """Validate the tallies of `side`, and return those with at least one trial."""
    for tally in side.values():
        check_tally(*tally)
    return {variant: (k, n) for variant, (k, n) in side.items() if n}


def compare_rates[Variant: Hashable](a: Mapping[Variant, Tally], b: Mapping[Variant, Tally]) -> Effect | None:
    """Return the rate of `a` minus that of `b`, paired if they share two variants. Return None if a side is empty."""
    a, b = drop_empty_variants(a), drop_empty_variants(b)
    if not a or not b:
        return None
    shared = sorted([(a[variant], b[variant])] for variant in a if variant in b)
    if len(shared) < 2:
        return _compare_unpaired(list(a.values()), list(b.values()))
    effect = compute_paired_effect(shared, [FIRST_MINUS_SECOND])
    return replace(effect, method=replace(effect.method, unshared_variants=len(a) + len(b) - 2 * len(shared)))


def _compare_unpaired(a: Sequence[Tally], b: Sequence[Tally]) -> Effect:
    totals = [pool_tallies(a), pool_tallies(b)]
    rates = tuple(k / n for k, n in totals)
    sizes = [compute_effective_sample_size(a), compute_effective_sample_size(b)]
    discounted = [(round(rate * round(n)), round(n)) for rate, n in zip(rates, sizes, strict=True)]
    # Rounding the discounted counts must not give a smaller p-value than the full counts do.
    fisher_p = max(permutation.compute_fisher_p(*totals), permutation.compute_fisher_p(*discounted))
    if min(len(a), len(b)) == 1:
        p, method = fisher_p, InferenceMethod("fisher", discounted=len(a) != len(b))
        smallest_p = permutation.compute_min_fisher_p(*(n for _, n in totals))
    else:
        p, method = permutation.compute_cluster_permutation_p(a, b), InferenceMethod("permutation")
        smallest_p = permutation.compute_min_permutation_p(len(a), len(b))
        if {n for _, n in a} != {n for _, n in b}:
            # Variants of different sizes are not exchangeable, which inflates the permutation test's type I error.
            p, method = max(p, fisher_p), InferenceMethod("permutation", checked_by="fisher")
    ci = compute_contrast_interval(rates, sizes, FIRST_MINUS_SECOND)
    return Effect(rates, FIRST_MINUS_SECOND, ci, max(p, smallest_p), smallest_p, method)


@overload
def adjust_holm(p_values: Sequence[float]) -> list[float]: ...
@overload
def adjust_holm(p_values: Sequence[float | None]) -> Sequence[float | None]: ...
def adjust_holm(p_values: Sequence[float | None]) -> Sequence[float | None]:
    """Return Holm's adjustment of `p_values`, in the same order. A None is untested, and is not in the family."""
    tested = sorted((p, index) for index, p in enumerate(p_values) if p is not None)
    adjusted: list[float | None] = [None] * len(p_values)
    running_max = 0.0
    for rank, (p, index) in enumerate(tested):
        running_max = max(running_max, min(1.0, p * (len(tested) - rank)))
        adjusted[index] = running_max
    return adjusted


def compute_mcnemar_p(b: int, c: int) -> float:
    """Return the p-value of McNemar's exact test, where `b` and `c` count the two kinds of discordant pair."""
    check_tally(b, b + c)
    coefficient = tail = 1
    for k in range(min(b, c)):
        coefficient = coefficient * (b + c - k) // (k + 1)
        tail += coefficient
    return min(1.0, 2 * tail / (1 << (b + c)))


def compute_paired_difference(clusters: Sequence[tuple[int, int, int]]) -> tuple[float, Interval] | None:
    """Return (b - c) / n and its interval, from each cluster's discordant counts and pair count (b, c, n).

    The interval is Bonett and Price's, at the effective sample size. The pairs of a single cluster count as
    independent. Return None if there are no pairs.
    """
    for b, c, n in clusters:
        check_tally(b, b + c)
        check_tally(b + c, n)
    nonempty = [cluster for cluster in clusters if cluster[2]]
    if not nonempty:
        return None
    b, c, n = (sum(column) for column in zip(*nonempty, strict=True))
    difference, design_effect = (b - c) / n, 1.0
    if len(nonempty) > 1:
        sizes = [size for _, _, size in nonempty]
        design_effect = compute_design_effect(
            sizes,
            between_variance=compute_cluster_variance(
                [cluster_b - cluster_c for cluster_b, cluster_c, _ in nonempty], sizes
            ),
            independent_variance=((b + c) / n - difference**2) / n,
            rare_event_count=n - max(b, c, n - b - c),
        )
    size = n / design_effect + 2
    rate_b, rate_c = (b / design_effect + 1) / size, (c / design_effect + 1) / size
    centre = rate_b - rate_c
    half_width = Z_95 * math.sqrt((rate_b + rate_c - centre**2) / size)
    return difference, (max(-1.0, centre - half_width), min(1.0, centre + half_width))
