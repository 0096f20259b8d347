"""The difference between two observational groups, such as the turns with a code and those without it.

The sides are compared within blocks. A block's sides may hold any variants, with any trial counts.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import NamedTuple

from rooftop.stats.clustering import Z_95
from rooftop.stats.comparisons import drop_empty_variants
from rooftop.stats.contrasts import (
    FIRST_MINUS_SECOND,
    Effect,
    Stratum,
    compute_contrast_interval,
    compute_paired_effect,
    compute_score_test_p,
    compute_trial_level_p,
    standardise_rates,
)
from rooftop.stats.methods import InferenceMethod
from rooftop.stats.rates import Tally, compute_effective_sample_size, pool_tallies
from rooftop.stats.tally import ClusterCounts
from rooftop.stats.verdicts import Evidence, build_evidence

type _Sides = Sequence[Mapping[str, Tally]]


class StratifiedBlock(NamedTuple):
    """The two sides of one setting. `unassigned` counts the trials whose side is unknown, and the lost trials."""

    first: Mapping[str, Tally]
    second: Mapping[str, Tally]
    unassigned: ClusterCounts = ClusterCounts({})


@dataclass(frozen=True)
class StratifiedDifference:
    """`compared_count` counts the trials in strata with both sides. With `by_variant`, strata are split by variant."""

    evidence: Evidence
    compared_count: int
    by_variant: bool


def compute_stratified_difference(blocks: Sequence[StratifiedBlock]) -> StratifiedDifference:
    """Return the first side's rate minus the second's within `blocks`, with Mantel-Haenszel weights.

    It also stratifies by variant, if at least two variants are on both sides and this keeps half of the smaller side.
    """
    complete_blocks = _select_blocks_with_both_groups([(block.first, block.second) for block in blocks])
    block_strata = [_pool_tallies_per_group(sides) for sides in complete_blocks]
    shared = _group_strata_by_variant(complete_blocks)
    variant_strata = [stratum for strata in shared for stratum in strata]
    by_variant = len(shared) > 1 and 2 * min(_count_trials_by_side(variant_strata)) >= min(
        _count_trials_by_side(block_strata)
    )

    run_test = _compare_within_variants if by_variant else _compare_across_variants
    observed = lowest = highest = run_test(complete_blocks)
    lost_count = sum(block.unassigned.compute_rate().n + block.unassigned.lost_count for block in blocks)
    if lost_count:
        lowest, highest = (
            run_test([_impute_trials_without_group(block, upwards=upwards) for block in blocks])
            for upwards in (False, True)
        )
    compared_count = sum(_count_trials_by_side(variant_strata if by_variant else block_strata))
    return StratifiedDifference(
        build_evidence(observed, lost_count, lowest=lowest, highest=highest), compared_count, by_variant
    )


def _impute_trials_without_group(block: StratifiedBlock, *, upwards: bool) -> _Sides:
    """Assign the unassigned events to one side and the non-events to the other. A lost trial is counted as both.

    This maximises the difference if `upwards`, and otherwise minimises it.
    """
    raised_side, lowered_side = map(dict, (block.first, block.second) if upwards else (block.second, block.first))
    for name in {*block.unassigned.scored, *block.unassigned.lost}:
        events, n = block.unassigned.scored.get(name, (0, 0))
        lost = block.unassigned.lost.get(name, 0)
        raised_side[name] = pool_tallies([raised_side.get(name, (0, 0)), (events + lost, events + lost)])
        lowered_side[name] = pool_tallies([lowered_side.get(name, (0, 0)), (0, n - events + lost)])
    return (raised_side, lowered_side) if upwards else (lowered_side, raised_side)


def _compare_within_variants(blocks: Sequence[_Sides]) -> Effect:
    """Compare the sides within variants. The interval allows for heterogeneous differences, and p is derived from it.

    The sign-flip p-value is never below 0.03 on six variants, so it could not be significant in any family.
    """
    variants = _group_strata_by_variant(_select_blocks_with_both_groups(blocks))
    effect = compute_paired_effect(variants, [FIRST_MINUS_SECOND])
    difference, (low, high) = effect.difference, effect.ci
    margin = difference - low if difference > 0 else high - difference
    p = 2 * NormalDist().cdf(-Z_95 * abs(difference) / margin)
    exact_p, exact_test = compute_trial_level_p(
        [stratum for strata in variants for stratum in strata], FIRST_MINUS_SECOND
    )
    return replace(effect, p=max(p, exact_p), smallest_p=None, method=InferenceMethod("score", checked_by=exact_test))


def _group_strata_by_variant(blocks: Sequence[_Sides]) -> list[list[Stratum]]:
    """Return the strata of each variant that is on both sides of at least one block."""
    strata: dict[str, list[Stratum]] = defaultdict(list)
    for first, second in blocks:
        for name in first.keys() & second.keys():
            strata[name].append((first[name], second[name]))
    return sorted(strata.values())


def _compare_across_variants(blocks: Sequence[_Sides]) -> Effect | None:
    """Compare the sides without pairing, with each side's trial count discounted for clustering."""
    complete_blocks = _select_blocks_with_both_groups(blocks)
    if not complete_blocks:
        return None
    rates, sizes = standardise_rates([_pool_tallies_per_group(block) for block in complete_blocks])
    discounted = [size * _compute_effective_sample_fraction(complete_blocks, side) for side, size in enumerate(sizes)]
    return Effect(
        rates=tuple(rates),
        signs=FIRST_MINUS_SECOND,
        ci=compute_contrast_interval(rates, discounted, FIRST_MINUS_SECOND),
        p=compute_score_test_p(rates, discounted, FIRST_MINUS_SECOND),
        smallest_p=None,
        method=InferenceMethod("score", discounted=True),
    )


def _compute_effective_sample_fraction(blocks: Sequence[_Sides], side: int) -> float:
    """Return the effective sample size of the side with index `side`, divided by its trial count."""
    variants = sorted({name for block in blocks for tallies in block for name in tallies})
    totals = (pool_tallies([block[side][name] for block in blocks if name in block[side]]) for name in variants)
    tallies = [total for total in totals if total[1]]
    # If a side has only one of several variants, it is confounded with that variant.
    size = 1 if len(tallies) == 1 < len(variants) else compute_effective_sample_size(tallies)
    return size / pool_tallies(tallies)[1]


def _select_blocks_with_both_groups(blocks: Sequence[_Sides]) -> list[_Sides]:
    """Return the `blocks` that have trials on both sides."""
    nonempty_blocks = ([drop_empty_variants(side) for side in block] for block in blocks)
    return [block for block in nonempty_blocks if all(block)]


def _pool_tallies_per_group(block: _Sides) -> Stratum:
    return tuple(pool_tallies(list(side.values())) for side in block)


def _count_trials_by_side(strata: Sequence[Stratum]) -> list[int]:
    return [sum(stratum[side][1] for stratum in strata) for side in (0, 1)]
