import numpy as np
import pytest
from scipy.stats import norm, t
from statsmodels.stats.proportion import proportion_confint

from rooftop.stats.clustering import compute_design_effect
from rooftop.stats.rates import compute_clustered_interval
from tests.harness.stats.simulated_studies import sample_variant_rates


def test_the_design_effect_is_the_documented_mean_of_the_observed_and_the_assumed():
    observed, assumed, widening = 3, 1 + 9 * 0.3, (t.ppf(0.975, 8) / norm.ppf(0.975)) ** 2
    actual = [
        compute_design_effect([10] * 8, between_variance=0.06, independent_variance=0.02, rare_event_count=events)
        for events in (2, 5, 40)
    ]
    assert actual == pytest.approx([(weight * observed + assumed) / (weight + 1) * widening for weight in (0.5, 2, 7)])


def test_a_variant_counts_for_no_less_than_one_trial_and_no_more_than_its_own():
    extremes = [
        compute_design_effect([4] * 30, between_variance=between, independent_variance=1, rare_event_count=60)
        for between in (0, 100)
    ]
    assert extremes == [1, 4]


@pytest.mark.parametrize("events", [0, 1, 95, 96])
def test_without_two_of_each_outcome_a_variant_counts_as_one_trial(events):
    tallies = [(min(6, max(0, events - 6 * variant)), 6) for variant in range(16)]
    assert compute_clustered_interval(tallies) == pytest.approx(proportion_confint(events / 6, 16, method="wilson"))


def test_variants_that_never_vary_within_themselves_count_as_one_trial_each():
    assert compute_clustered_interval([(2, 2)] + [(0, 2)] * 15) == pytest.approx(
        proportion_confint(1, 16, method="wilson")
    )


@pytest.mark.parametrize("icc", [0.7, 0.9, 1])
def test_the_interval_covers_at_a_high_intra_class_correlation(icc):
    rng = np.random.default_rng(0)
    studies = rng.binomial(6, sample_variant_rates(rng, 0.11, icc, (1000, 16))).tolist()
    intervals = [compute_clustered_interval([(k, 6) for k in study]) for study in studies]
    assert np.mean([low <= 0.11 <= high for low, high in intervals]) >= 0.94
