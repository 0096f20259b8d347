import numpy as np
import pytest
from scipy.stats import binom
from statsmodels.stats.proportion import proportion_confint

from benchmarks.gate import WilsonSample, compute_status_rates, simulate_samples
from rooftop.stats.limits import BinomialSample, LimitEstimate, RateThreshold


def classify_sample(limit, sample, baseline=None):
    return limit.classify_interval(LimitEstimate(sample, baseline).compute_interval())


@pytest.mark.parametrize(("events", "n"), [(0, 1), (0, 72), (3, 96), (50, 96), (96, 96), (7, 250_000)])
@pytest.mark.parametrize(("z", "alpha"), [(1.959964, 0.05), (2.241403, 0.025)])
def test_the_interval_is_clopper_and_pearsons(events, n, z, alpha):
    assert BinomialSample(events, n, z=z).compute_interval() == pytest.approx(
        proportion_confint(events, n, alpha, "beta"), rel=1e-5
    )


def test_lost_trials_widen_each_end_by_their_worst_case():
    assert BinomialSample(3, 96, lost=5).compute_interval() == (
        BinomialSample(3, 96).compute_interval()[0],
        BinomialSample(8, 96).compute_interval()[1],
    )
    low, high = LimitEstimate(BinomialSample(3, 96, lost=5), BinomialSample(10, 50, lost=2)).compute_interval()
    assert low == pytest.approx(LimitEstimate(BinomialSample(3, 96), BinomialSample(12, 50)).compute_interval()[0])
    assert high == pytest.approx(LimitEstimate(BinomialSample(8, 96), BinomialSample(10, 50)).compute_interval()[1])


def compute_status_probability(expected, limit, n, sample_type=BinomialSample):
    return sum(
        binom.pmf(k, n, limit.value) for k in range(n + 1) if classify_sample(limit, sample_type(k, n)) == expected
    )


@pytest.mark.parametrize("side", ["at_most", "at_least"])
def test_a_rate_at_the_limit_seldom_passes_and_seldom_fails(side):
    for n in (1, 6, 17, 72):
        for value in (0.002, 0.01, 0.05, 0.5, 0.9, 0.99):
            assert compute_status_probability("passed", RateThreshold(value, side), n) <= 0.025
            assert compute_status_probability("failed", RateThreshold(value, side), n) <= 0.025
    assert compute_status_probability("passed", RateThreshold(0.01, "at_least"), 17, WilsonSample) > 0.1


@pytest.mark.parametrize(("n", "baseline_n"), [(6, 6), (24, 24), (6, 60), (60, 6)])
@pytest.mark.parametrize("margin", [0, 0.05, 0.3])
def test_a_change_at_the_margin_seldom_passes_whatever_the_baselines_rate(n, baseline_n, margin):
    limit, counts, baseline_counts = RateThreshold(margin, "at_most"), np.arange(n + 1), np.arange(baseline_n + 1)
    passes = np.array(
        [
            [
                classify_sample(limit, BinomialSample(k, n), BinomialSample(j, baseline_n)) == "passed"
                for j in baseline_counts
            ]
            for k in counts
        ]
    )
    rates = np.linspace(0, 1 - margin, 50)
    probabilities = [
        binom.pmf(counts, n, p + margin) @ passes @ binom.pmf(baseline_counts, baseline_n, p) for p in rates
    ]
    assert 0 < max(probabilities) <= 0.035


@pytest.mark.parametrize("value", [0.02, 0.1, 0.3])
def test_stopping_at_a_precision_seldom_passes_a_rate_at_the_limit(value):
    samples = simulate_samples(np.random.default_rng(0), value, trial_count=600, precision=0.1, study_count=2000)
    assert len({n for _, n, _, _ in samples}) > 3
    assert compute_status_rates(RateThreshold(value, "at_most"), samples)["passed"] <= 0.05


def test_the_decisive_trial_count_is_the_smallest_that_passes_or_fails():
    limit = RateThreshold(0.05, "at_most")
    assert limit.find_decisive_trial_count(LimitEstimate(BinomialSample(0, 10)), max_trial_count=1000) == 72
    assert [classify_sample(limit, BinomialSample(0, n)) for n in (71, 72)] == ["not_shown", "passed"]
    trial_count = limit.find_decisive_trial_count(LimitEstimate(BinomialSample(1, 10)), max_trial_count=1000)
    assert [classify_sample(limit, BinomialSample(n / 10, n)) for n in (trial_count - 1, trial_count)] == [
        "not_shown",
        "failed",
    ]


@pytest.mark.parametrize("sample", [BinomialSample(5, 100), BinomialSample(0, 100, lost=6)])
def test_no_trial_count_decides_a_rate_at_the_limit_or_one_whose_bounds_span_it(sample):
    assert (
        RateThreshold(0.05, "at_most").find_decisive_trial_count(LimitEstimate(sample), max_trial_count=250_000) is None
    )
