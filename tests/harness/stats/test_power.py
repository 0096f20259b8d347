import numpy as np
import pytest
from scipy.stats import betabinom, permutation_test
from statsmodels.stats.proportion import power_proportions_2indep, proportion_confint

from rooftop.stats.contrasts import FIRST_MINUS_SECOND
from rooftop.stats.factorial import build_interaction_contrasts, build_level_contrasts
from rooftop.stats.permutation import compute_batch_sign_flip_p
from rooftop.stats.power import (
    _compute_contrast_quantiles,
    compute_detectable_difference,
    compute_min_variant_count,
    estimate_half_width,
)
from rooftop.stats.rates import compute_clustered_interval
from tests.harness.stats.simulated_studies import sample_variant_rates, simulate_power

PAIR = (FIRST_MINUS_SECOND,)


def build_sides(side_count, variant_count, size):
    return (tuple((str(variant), size) for variant in range(variant_count)),) * side_count


def compute_pair_detectable(variant_count, size, family_size=1):
    return compute_detectable_difference((build_sides(2, variant_count, size),), PAIR, family_size, 0.1)


def test_six_variants_can_pass_alone_but_never_in_a_family_of_two():
    assert compute_pair_detectable(6, 18).within_reach
    plan = compute_pair_detectable(6, 18, family_size=2)
    assert (plan.difference, plan.smallest_p, plan.within_reach) == (None, 1 / 32, False)
    assert [
        compute_pair_detectable(compute_min_variant_count(4) - fewer, 6, family_size=4).within_reach for fewer in (0, 1)
    ] == [True, False]


@pytest.mark.parametrize(
    ("blocks", "contrasts", "family", "icc"),
    [
        ((build_sides(2, 16, 6),), PAIR, 3, 0.1),
        ((build_sides(2, 10, 6),), PAIR, 1, 0.3),
        ((build_sides(2, 12, 3), build_sides(2, 7, 1)), PAIR, 1, 0.1),
        ((build_sides(2, 1, 40),), PAIR, 2, 0.1),
        ((build_sides(3, 10, 3),) * 2, tuple(build_level_contrasts(3)), 1, 0.1),
        ((build_sides(4, 10, 6),), tuple(build_interaction_contrasts(2, 2)), 1, 0.1),
    ],
)
def test_the_detectable_difference_has_about_80_percent_power_in_the_real_test(blocks, contrasts, family, icc):
    detectable = compute_detectable_difference(blocks, contrasts, family, icc).difference
    assert 0.76 <= simulate_power(np.random.default_rng(5), blocks, contrasts, family, icc, detectable, 400) <= 0.93


def test_the_sign_flip_test_of_many_studies_is_scipys():
    studies = np.random.default_rng(0).integers(-2, 5, (8, 9))
    expected = [permutation_test((row,), np.sum, permutation_type="samples").pvalue for row in studies]
    assert compute_batch_sign_flip_p(studies) == pytest.approx(expected)


@pytest.mark.parametrize("sizes", [(1,), (3, 1, 3), (2000,)])
def test_the_quantiles_of_a_contrast_are_those_of_scipys_beta_binomials(sizes):
    pmf = np.ones(1)
    for trial_count in sizes:
        counts = np.arange(trial_count + 1)
        # The rates are 0.6 and 0.4, and an ICC of 0.2 makes the shape parameters sum to 4.
        pmf = np.convolve(pmf, betabinom.pmf(counts, trial_count, 2.4, 1.6))
        pmf = np.convolve(pmf, betabinom.pmf(counts, trial_count, 1.6, 2.4)[::-1])
    probabilities = np.random.default_rng(0).random(500)
    expected = np.searchsorted(pmf.cumsum(), probabilities) - sum(sizes)
    assert _compute_contrast_quantiles(probabilities, sizes, (1, -1), 0.2, 0.2).tolist() == expected.tolist()


def test_the_half_width_is_that_of_simulated_studies():
    rng = np.random.default_rng(5)
    studies = rng.binomial(6, sample_variant_rates(rng, 0.5, 0.3, (300, 16))).tolist()
    widths = np.diff([compute_clustered_interval([(k, 6) for k in study]) for study in studies])
    assert estimate_half_width([6] * 16, 0.3) == pytest.approx(widths.mean() / 2, abs=0.005)


def test_a_single_stimulus_agrees_with_statsmodels():
    difference = compute_pair_detectable(1, 200).difference
    assert 0.8 <= power_proportions_2indep(difference, 0.5 - difference / 2, 200).power <= 0.9
    assert estimate_half_width([200]) == pytest.approx(proportion_confint(100, 200, method="wilson")[1] - 0.5)


def test_more_variants_help_more_than_more_repeats():
    assert (
        compute_pair_detectable(48, 3).difference
        < compute_pair_detectable(12, 12).difference
        < compute_pair_detectable(6, 24).difference
        < compute_pair_detectable(6, 6).difference
    )


def test_an_impossible_plan_is_an_error():
    with pytest.raises(ValueError, match="every side needs a trial"):
        compute_pair_detectable(6, 0)
