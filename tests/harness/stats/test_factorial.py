from itertools import combinations, product

import numpy as np
import pytest
from scipy.stats import fisher_exact, norm
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

from rooftop.stats.comparisons import compare_rates
from rooftop.stats.factorial import build_interaction_contrasts, build_level_contrasts, compute_factorial_effect


def compute_main_effect(blocks):
    return compute_factorial_effect(blocks, build_level_contrasts(len(blocks[0])))


def compute_interaction(blocks, column_count):
    return compute_factorial_effect(blocks, build_interaction_contrasts(len(blocks[0]) // column_count, column_count))


def build_blocks(events, size, unpaired=False):
    """Build blocks from `events`, indexed by block, level and variant. If `unpaired`, no two levels share a variant."""
    return [
        [
            {(level * unpaired, variant): (int(k), size) for variant, k in enumerate(side)}
            for level, side in enumerate(block)
        ]
        for block in events
    ]


def enumerate_sign_flip_p(differences, observed=None):
    """Return the fraction of sign patterns under which some row of `differences` sums to as extreme a value."""
    max_statistics = np.abs(np.array(list(product((1, -1), repeat=differences.shape[1]))) @ differences.T).max(axis=1)
    return np.mean(max_statistics >= (max_statistics[0] if observed is None else observed))


@pytest.mark.parametrize("seed", range(4))
def test_a_main_effect_is_the_largest_difference_tested_by_every_sign_pattern(seed):
    events = np.random.default_rng(seed).binomial(5, np.array([0.3, 0.5, 0.35])[:, None], (2, 3, 9))
    differences = np.array([(events[:, a] - events[:, b]).sum(axis=0) for a, b in combinations(range(3), 2)])
    result = compute_main_effect(build_blocks(events, 5))
    assert result.rates == pytest.approx(events.mean(axis=(0, 2)) / 5)
    assert (abs(result.difference), result.p) == pytest.approx(
        (np.abs(differences.sum(axis=1)).max() / 90, enumerate_sign_flip_p(differences))
    )
    assert (result.smallest_p, result.method.contrasts, result.method.tests) == (2 / 2**9, 3, ("sign_flip",))
    selected = compute_factorial_effect(build_blocks(events, 5), build_level_contrasts(3), build_level_contrasts(3)[1])
    assert (selected.difference, selected.p) == pytest.approx(
        (differences[1].sum() / 90, enumerate_sign_flip_p(differences, abs(differences[1].sum())))
    )


@pytest.mark.parametrize("seed", range(4))
def test_an_interaction_is_a_difference_of_differences(seed):
    [table] = events = np.random.default_rng(seed).binomial(5, np.array([0.7, 0.3, 0.3, 0.3])[:, None], (1, 4, 9))
    differences = table[0] - table[2] - (table[1] - table[3])
    result = compute_interaction(build_blocks(events, 5), column_count=2)
    assert (result.difference, result.p) == pytest.approx(
        (differences.sum() / 45, enumerate_sign_flip_p(differences[None]))
    )


def test_single_stimuli_get_fishers_test_and_newcombes_interval_with_bonferronis_allowance():
    result = compute_main_effect(build_blocks([[[9], [20], [14]]], 40))
    assert result.p == pytest.approx(3 * fisher_exact([[9, 31], [20, 20]]).pvalue)
    assert result.ci == pytest.approx(confint_proportions_2indep(9, 40, 20, 40, method="newcomb", alpha=0.05 / 3))


def test_an_interaction_of_single_stimuli_is_close_to_walds_test_in_large_samples():
    counts = np.array([1100, 1000, 1000, 1030])
    result, variance = (
        compute_interaction(build_blocks([counts[:, None]], 2000), 2),
        (counts * (2000 - counts) / 2000**3).sum(),
    )
    assert result.p == pytest.approx(2 * norm.sf((0.065 - 0.5 / 2000) / variance**0.5), rel=0.03)
    assert result.ci == pytest.approx(norm.interval(0.95, 0.065, variance**0.5), abs=2e-4)


def test_levels_that_share_no_variant_are_tested_as_two_conditions_are():
    [block] = blocks = build_blocks([[[4, 5, 3, 6, 5], [1, 0, 2, 1, 3], [2, 2, 3, 1, 4]]], 6, unpaired=True)
    result, pairwise = compute_main_effect(blocks), compare_rates(block[0], block[1])
    assert (result.difference, result.p, result.method.test) == (pairwise.difference, 3 * pairwise.p, "permutation")
    assert result.ci[0] < pairwise.ci[0] < pairwise.ci[1] < result.ci[1]


def test_an_unpaired_interaction_values_all_or_nothing_variants_as_one_trial_each():
    event_counts = [9, 3, 4, 5]
    result = compute_interaction(build_blocks([[[6] * k + [0] * (12 - k) for k in event_counts]], 6, unpaired=True), 2)
    expected = compute_interaction(build_blocks([[[k] for k in event_counts]], 12), 2)
    assert (result.p, *result.ci) == pytest.approx((expected.p, *expected.ci))
    assert result.method.discounted and 0.03 < result.p < 0.1


def test_a_paired_interval_values_all_or_nothing_variants_as_one_trial_each():
    result = compute_main_effect(build_blocks([[[6] * 10, [0] * 10]], 6))
    low = proportion_confint(10, 10, method="wilson")[0]
    assert result.ci == pytest.approx((1 - 2**0.5 * (1 - low), 1))


def test_sides_of_unequal_size_must_also_pass_a_test_of_their_trials():
    blocks = [[dict.fromkeys(range(8), (0, 1)), dict.fromkeys(range(8), (2, 18))]]
    result = compute_main_effect(blocks)
    assert result.method.tests == ("sign_flip", "stratified_fisher")
    assert result.p > 0.5


def test_settings_and_variants_that_lack_a_level_are_left_out_and_counted():
    complete_block = [{"a": (3, 4), "b": (2, 4), "c": (4, 4)}, {"a": (1, 4), "b": (0, 4)}]
    result = compute_main_effect([complete_block, [{"a": (4, 4)}, {"a": (0, 0)}]])
    assert (result.difference, result.method.partial_settings, result.method.unshared_variants) == (0.5, 1, 1)
    assert str(result.method).endswith("at every level left out; 1 unshared variant left out")
    assert compute_main_effect([[{"a": (4, 4)}, {}]]) is None


@pytest.mark.parametrize("odd", range(9))
def test_an_interaction_in_any_cell_of_a_larger_table_is_found_above_the_main_effects(odd):
    events = [[row + 2 * column + (3 * row + column == odd)] * 8 for row in range(3) for column in range(3)]
    result = compute_interaction(build_blocks([events], 20), column_count=3)
    assert (abs(result.difference), result.method.contrasts) == (pytest.approx(1 / 20), 9)
    assert odd in dict(result.signs)


def test_the_largest_of_small_differences_is_the_one_that_is_shown():
    assert compute_main_effect(build_blocks([[[10], [12], [19]]], 100)).signs == ((0, 1), (2, -1))


def test_unpaired_variants_of_unequal_size_are_checked_by_fishers_test():
    assert compare_rates({"a": (1, 4), "b": (2, 4)}, {"c": (1, 9), "d": (0, 9)}).method.tests == (
        "permutation",
        "fisher",
    )
