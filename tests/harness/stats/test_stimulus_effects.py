from itertools import permutations

import numpy as np
import pytest
from scipy.stats import fisher_exact
from statsmodels.stats.contingency_tables import StratifiedTable

from rooftop.stats.permutation import compute_score_permutation_p
from rooftop.stats.stimulus_effects import (
    StimulusOutcome,
    compute_group_rate_equality_test,
    compute_group_tests_per_condition,
)
from tests.harness.stats.simulated_studies import simulate_order_outcomes


def build_outcomes(*conditions):
    """Each condition shows one image, and is a list of (events, trials) for each group."""
    return [
        StimulusOutcome(str(condition), "image", 0, group, index < events)
        for condition, groups in enumerate(conditions)
        for group, (events, trials) in enumerate(groups)
        for index in range(trials)
    ]


def compute_p(*conditions):
    return compute_group_rate_equality_test(build_outcomes(*conditions)).p


def test_one_condition_of_two_equal_groups_agrees_with_fishers_test():
    test, by_condition = compute_group_tests_per_condition(build_outcomes([(14, 20), (7, 20)]))
    assert test.p == by_condition["0"] == pytest.approx(fisher_exact([[14, 6], [7, 13]]).pvalue, abs=0.006)


@pytest.mark.parametrize(
    ("conditions", "correction"),
    [([[(130, 400), (110, 400)], [(300, 500), (280, 500)]], True), ([[(2, 3), (1, 3)], [(1, 4), (2, 5)]] * 35, False)],
)
def test_large_counts_and_many_strata_agree_with_statsmodels(conditions, correction):
    tables = StratifiedTable([[[k, n - k] for k, n in groups] for groups in conditions])
    assert compute_p(*conditions) == pytest.approx(tables.test_null_odds(correction=correction).pvalue, abs=0.01)


def test_small_counts_give_the_exact_p_value():
    # Of the 20 ways to assign three pushes to six trials, two put all in one group.
    assert compute_p([(3, 3), (0, 0), (0, 3)]) == pytest.approx(2 / 20, abs=0.01)
    assert compute_p([(3, 3), (0, 3), (0, 3)]) == pytest.approx(3 / 84, abs=0.01)


def test_conditions_with_different_rates_are_no_group_effect():
    assert compute_p([(18, 20), (9, 10)], [(1, 10), (2, 20), (3, 30)]) == 1
    assert compute_p([(0, 5), (0, 5)], [(5, 5), (5, 5)]) == 1
    assert compute_group_rate_equality_test(build_outcomes([(2, 5), (0, 0)], [])) is None


def test_opposite_effects_that_cancel_overall_are_found_in_each_condition():
    conditions = [[(18, 20), (2, 20)], [(2, 20), (18, 20)], [(9, 20), (9, 20)]]
    test, by_condition = compute_group_tests_per_condition(build_outcomes(*conditions))
    assert compute_p(*conditions) == 1
    assert test.p == pytest.approx(4 / 10_000)
    assert [p < 0.05 for p in by_condition.values()] == [True, True, False]


def test_a_small_effect_in_every_condition_is_found_overall():
    test, by_condition = compute_group_tests_per_condition(build_outcomes(*[[(13, 20), (8, 20)]] * 6))
    assert test.p < 0.05 < min(by_condition.values())


@pytest.mark.parametrize("size", [2, 3, 4, 5])
@pytest.mark.parametrize("test_count", [1, 3])
def test_a_design_is_testable_exactly_where_its_clearest_result_is_significant(size, test_count):
    test = compute_group_rate_equality_test(build_outcomes([(0, size), (0, size)]), test_count)
    assert test.is_testable == (fisher_exact([[size, 0], [0, size]]).pvalue < 0.05 / test_count)


def test_shuffled_scores_agree_with_an_enumeration():
    scores = [2.5, 1.5, -0.5, 0.5, -1.5, -2.5]
    as_extreme = [abs(sum(order[:3])) >= sum(scores[:3]) for order in permutations(scores)]
    p = compute_score_permutation_p([list(zip([0, 0, 0, 1, 1, 1], scores, strict=True))])
    assert p == pytest.approx(np.mean(as_extreme), abs=0.015)


@pytest.mark.parametrize("design", [(32, 2, 32, 6), (16, 3, 96, 3), (1, 3, 36, 2)])
def test_the_order_test_keeps_its_level_on_a_deterministic_model_and_detects_an_order_effect(design):
    rng = np.random.default_rng(0)
    false_alarms = [
        compute_group_rate_equality_test(simulate_order_outcomes(rng, design, shared=True)).p < 0.05 for _ in range(60)
    ]
    assert sum(false_alarms) <= 6  # The 97th percentile of 60 studies at a true rate of 5%.
    affected = [
        compute_group_rate_equality_test(simulate_order_outcomes(rng, design, shared=False, order_effect=1))
        for _ in range(10)
    ]
    assert sum(test.p < 0.05 for test in affected) >= 8
