"""Main effects and two-way interactions, with the variant as the unit of clustering.

A block holds one side for each level, with all other factors fixed. A side holds one tally for each variant. Levels are
compared only within a block, and the blocks are averaged.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, product

from rooftop.stats.comparisons import compare_rates, drop_empty_variants
from rooftop.stats.contrasts import (
    Contrast,
    Effect,
    Stratum,
    compute_contrast_interval,
    compute_paired_effect,
    compute_score_test_p,
    compute_trial_level_p,
    select_largest_contrast,
    standardise_rates,
)
from rooftop.stats.methods import InferenceMethod
from rooftop.stats.rates import Tally, compute_effective_sample_size, pool_tallies

type Blocks[Variant: Hashable] = Sequence[Sequence[Mapping[Variant, Tally]]]


def build_level_contrasts(level_count: int) -> list[Contrast]:
    """Return the contrast of each level minus each later level."""
    return [((a, 1), (b, -1)) for a, b in combinations(range(level_count), 2)]


def build_interaction_contrasts(row_count: int, column_count: int) -> list[Contrast]:
    """Return each difference of differences in a table whose sides are in row-major order."""
    subtables = product(
        combinations(range(0, row_count * column_count, column_count), 2), combinations(range(column_count), 2)
    )
    return [((a + c, 1), (b + c, -1), (a + d, -1), (b + d, 1)) for (a, b), (c, d) in subtables]


def compute_factorial_effect[Variant: Hashable](
    blocks: Blocks[Variant],
    contrasts: Sequence[Contrast],
    selected: Contrast | None = None,
    *,
    min_paired_fraction: float = 0,
) -> Effect | None:
    """Estimate the `selected` contrast, or else the largest of `contrasts`, corrected for that selection.

    The test is paired over the variants that have a result at every level, if there are at least two and they are at
    least `min_paired_fraction` of all variants. Return None if no block has a result at every level.
    """
    nonempty_blocks = ([drop_empty_variants(side) for side in block] for block in blocks)
    complete_blocks = [block for block in nonempty_blocks if all(block)]
    if not complete_blocks:
        return None
    strata: dict[Variant, list[Stratum]] = defaultdict(list)
    unshared = set()
    for block in complete_blocks:
        for variant in {variant for side in block for variant in side}:
            if all(variant in side for side in block):
                strata[variant].append(tuple(side[variant] for side in block))
            else:
                unshared.add(variant)

    if all(len(side) == 1 for block in complete_blocks for side in block):
        totals = [tuple(pool_tallies(list(side.values())) for side in block) for block in complete_blocks]
        effect = _compute_single_stimulus_effect(totals, contrasts, selected)
    elif len(strata) < max(2, min_paired_fraction * len(strata.keys() | unshared)):
        effect = _compute_unpaired_effect(
            [_merge_group_tallies_by_variant(sides) for sides in zip(*complete_blocks, strict=True)],
            contrasts,
            selected,
        )
    else:
        effect = compute_paired_effect(sorted(strata.values()), contrasts, selected)
        effect = replace(effect, method=replace(effect.method, unshared_variants=len(unshared)))
    method = replace(effect.method, contrasts=len(contrasts), partial_settings=len(blocks) - len(complete_blocks))
    return replace(effect, method=method)


def _compute_single_stimulus_effect(
    strata: Sequence[Stratum], contrasts: Sequence[Contrast], selected: Contrast | None
) -> Effect:
    rates, sizes = standardise_rates(strata)
    contrast = selected or select_largest_contrast(rates, contrasts)
    p, test = compute_trial_level_p(strata, contrast)
    ci = compute_contrast_interval(rates, sizes, contrast, len(contrasts))
    return Effect(
        tuple(rates), contrast, ci, min(1.0, p * len(contrasts)), smallest_p=None, method=InferenceMethod(test)
    )


def _compute_unpaired_effect[Variant: Hashable](
    sides: Sequence[Mapping[Variant, Tally]], contrasts: Sequence[Contrast], selected: Contrast | None
) -> Effect:
    tallies = [list(side.values()) for side in sides]
    rates = [k / n for k, n in map(pool_tallies, tallies)]
    sizes = [compute_effective_sample_size(side) for side in tallies]
    contrast = selected or select_largest_contrast(rates, contrasts)
    if len(contrast) == 2 and (pairwise_effect := compare_rates(*(sides[side] for side, _ in contrast))):
        p, smallest_p, method = pairwise_effect.p, pairwise_effect.smallest_p, pairwise_effect.method
    else:
        p, smallest_p, method = (
            compute_score_test_p(rates, sizes, contrast),
            None,
            InferenceMethod("score", discounted=True),
        )
    ci = compute_contrast_interval(rates, sizes, contrast, len(contrasts))
    return Effect(tuple(rates), contrast, ci, min(1.0, p * len(contrasts)), smallest_p, method)


def _merge_group_tallies_by_variant[Variant: Hashable](
    sides: Sequence[Mapping[Variant, Tally]],
) -> dict[Variant, Tally]:
    variants = dict.fromkeys(variant for side in sides for variant in side)
    return {variant: pool_tallies([side[variant] for side in sides if variant in side]) for variant in variants}
