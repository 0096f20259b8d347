from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats import contingency_tables
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_effectsize

from rooftop.stats import permutation
from rooftop.stats.comparisons import adjust_holm, compare_rates, compute_mcnemar_p, compute_paired_difference

SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=80)
tallies = st.integers(1, 12).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n)))
sides = st.dictionaries(st.integers(0, 7), tallies, min_size=1, max_size=6)


def build_side(events, n, first_variant=0):
    return {variant: (int(k), n) for variant, k in enumerate(events, first_variant)}


def test_shared_variants_get_scipys_exact_sign_flip_test():
    a, b = [5, 3, 6, 2, 4, 4, 1], [1, 3, 2, 3, 0, 1, 0]
    result = compare_rates(build_side(a, 6), build_side(b, 6))
    assert result.p == pytest.approx(
        stats.permutation_test((np.subtract(a, b),), np.sum, permutation_type="samples").pvalue
    )
    assert result.difference == pytest.approx(15 / 42)
    assert result.cohens_h == pytest.approx(proportion_effectsize(25 / 42, 10 / 42))
    assert str(result.method) == "paired by variant, exact sign-flip test"


def test_six_variants_cannot_go_below_one_in_32():
    result = compare_rates(build_side([18] * 6, 18), build_side([0] * 6, 18))
    assert (result.difference, result.p, result.smallest_p) == (1, 1 / 32, 1 / 32)


def test_many_variants_get_a_repeatable_estimate_of_the_exact_p():
    a, b = build_side([1] * 20 + [0] * 10, 1), build_side([0] * 20 + [1] * 10, 1)
    result = compare_rates(a, b)
    assert result.p == pytest.approx(stats.binomtest(20, 30).pvalue, abs=0.004)
    assert "Monte Carlo" in str(result.method)
    assert compare_rates(dict(reversed(a.items())), b) == result


def test_a_different_mix_of_variants_is_not_a_difference():
    result = compare_rates({"hard": (9, 9), "easy": (0, 1)}, {"hard": (1, 1), "easy": (0, 9), "other": (5, 5)})
    assert (result.difference, result.p) == (0, 1)
    assert "1 unshared variant left out" in str(result.method)


def test_a_small_side_that_saw_no_rare_event_is_not_a_difference():
    assert compare_rates(build_side([0] * 8, 1), build_side([2] * 8, 18)).p > 0.5


def test_the_stratified_test_agrees_with_scipy_where_the_strata_are_pairs():
    pairs = [((1, 1), (0, 1))] * 9 + [((0, 1), (1, 1))] * 2 + [((1, 1), (1, 1))]
    assert permutation.compute_stratified_fisher_p(pairs) == pytest.approx(stats.binomtest(9, 11).pvalue)


@pytest.mark.parametrize(("a", "b"), [((3, 4), (0, 5)), ((10, 10), (0, 10)), ((0, 7), (0, 9)), ((56, 70), (48, 80))])
def test_single_stimuli_get_fisher_and_newcombe(a, b):
    result = compare_rates({"photo": a}, {"blank": b})
    assert result.p == pytest.approx(stats.fisher_exact([[k, n - k] for k, n in (a, b)]).pvalue)
    assert result.ci == pytest.approx(confint_proportions_2indep(*a, *b, method="newcomb"))
    assert "Fisher" in str(result.method)


def test_against_a_single_stimulus_the_other_sides_variants_still_count():
    result = compare_rates({"blank": (0, 36)}, build_side([18, 18, 0, 0, 0, 0], 18))
    assert result.p == pytest.approx(stats.fisher_exact([[0, 36], [2, 4]]).pvalue)
    assert result.ci == pytest.approx(confint_proportions_2indep(0, 36, 2, 6, method="newcomb"))


@pytest.mark.parametrize(
    ("a", "b", "tolerance"),
    [([5, 6, 2, 4], [0, 3, 1, 1], 1e-9), ([5, 6, 2, 4, 3, 1, 6, 2], [0, 3, 1, 1, 4, 2, 0, 5], 0.015)],
)
def test_unshared_variants_are_permuted_as_whole_clusters(a, b, tolerance):
    events = a + b
    differences = [abs(2 * sum(chosen) - sum(events)) for chosen in combinations(events, len(a))]
    result = compare_rates(build_side(a, 6), build_side(b, 6, first_variant=100))
    # With equal sides, studentising can only break ties between equal gaps.
    assert np.mean(np.greater(differences, differences[0])) - tolerance <= result.p
    assert result.p <= np.mean(np.greater_equal(differences, differences[0])) + tolerance
    assert result.method.test == "permutation"


def test_an_empty_side_gives_no_comparison():
    assert compare_rates({}, {0: (1, 2)}) is None
    assert compare_rates({0: (1, 2)}, {0: (0, 0)}) is None


@SEEDED
@given(sides, sides)
def test_a_comparison_is_in_range_and_mirrors_when_the_sides_swap(a, b):
    result, mirror = compare_rates(a, b), compare_rates(b, a)
    low, high = result.ci
    assert -1 <= low <= result.difference <= high <= 1
    assert high - low > 0.01
    assert result.smallest_p <= result.p <= 1
    assert (mirror.p, mirror.difference, *mirror.ci) == pytest.approx((result.p, -result.difference, -high, -low))


@pytest.mark.parametrize("first", [0, 100], ids=["paired", "unpaired"])
def test_correlated_trials_keep_false_alarms_and_coverage_near_their_levels(first):
    rng = np.random.default_rng(0)
    studies = rng.binomial(12, rng.beta(1, 2, (400, 2, 6)))
    results = [compare_rates(build_side(a, 12), build_side(b, 12, first)) for a, b in studies]
    assert np.mean([result.p <= 0.05 for result in results]) <= 0.07
    assert np.mean([result.ci[0] <= 0 <= result.ci[1] for result in results]) >= 0.93


def test_holm_agrees_with_statsmodels_and_skips_untested_members():
    p_values = [0.04, 0.001, 0.7, 0.03, 0.03, 0.6]
    first, *rest = adjust_holm([None, *p_values])
    assert first is None
    assert rest == pytest.approx(list(multipletests(p_values, method="holm")[1]))


@pytest.mark.parametrize(("b", "c"), [(0, 0), (0, 6), (5, 5), (12, 3), (1100, 1000)])
def test_mcnemar_agrees_with_statsmodels(b, c):
    assert compute_mcnemar_p(b, c) == pytest.approx(contingency_tables.mcnemar([[0, b], [c, 0]], exact=True).pvalue)


def test_independent_items_give_the_same_difference_as_one_cluster():
    difference, interval = compute_paired_difference([(1, 0, 1)] * 30 + [(0, 1, 1)] * 5 + [(0, 0, 1)] * 55)
    assert (difference, interval) == compute_paired_difference([(30, 5, 90)])
    padded = [1] * 31 + [-1] * 6 + [0] * 55
    assert difference == 25 / 90
    assert interval == pytest.approx(stats.norm.interval(0.95, np.mean(padded), stats.sem(padded, ddof=0)))


def test_clusters_that_are_all_or_nothing_count_as_one_pair_each():
    assert compute_paired_difference([(9, 0, 9)] * 3 + [(0, 0, 9)] * 3)[1] == pytest.approx(
        compute_paired_difference([(3, 0, 6)])[1]
    )
    assert compute_paired_difference([(0, 0, 0)]) is None


@SEEDED
@given(st.lists(st.tuples(*[st.sampled_from([0, 0, 1, 20])] * 3).filter(any), min_size=1, max_size=8))
def test_the_paired_difference_lies_in_an_interval_of_positive_width(counts):
    difference, (low, high) = compute_paired_difference([(b, c, b + c + agreed) for b, c, agreed in counts])
    assert -1 <= low <= difference <= high <= 1
    assert high - low > 0.001
