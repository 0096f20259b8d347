import subprocess
import sys

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import CensoredData, ecdf
from statsmodels.stats.proportion import proportion_confint

from rooftop.stats.clustering import compute_cluster_variance
from rooftop.stats.rates import (
    compute_clustered_interval,
    compute_kaplan_meier,
    compute_kaplan_meier_intervals,
    compute_rate_bounds,
    compute_wilson_interval,
)

tallies = st.integers(1, 30).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n)))


@pytest.mark.parametrize("n", [1, 2, 7, 18, 108])
def test_wilson_agrees_with_statsmodels_and_is_exact_at_the_ends(n):
    for k in range(n + 1):
        assert compute_wilson_interval(k, n) == pytest.approx(proportion_confint(k, n, method="wilson"), abs=1e-12)
    assert (compute_wilson_interval(0, n)[0], compute_wilson_interval(n, n)[1]) == (0, 1)


def test_without_trials_there_is_no_interval():
    assert compute_wilson_interval(0, 0) is None
    assert compute_rate_bounds(0, 0, 0) is None
    assert compute_clustered_interval([(3, 9), (0, 0)]) is None


def test_an_impossible_count_is_an_error():
    with pytest.raises(ValueError, match="4 events in 3 trials"):
        compute_clustered_interval([(4, 3), (0, 9)])


def test_bounds_count_the_unknown_both_ways():
    assert compute_rate_bounds(5, 13, 2) == (0.25, 0.35)


@pytest.mark.parametrize("seed", range(3))
def test_the_curve_agrees_with_scipy(seed):
    rng = np.random.default_rng(seed)
    last_rung, pushed, rungs = rng.integers(1, 6, 40), rng.random(40) < 0.6, range(1, 8)
    curve = compute_kaplan_meier(
        [int((last_rung >= rung).sum()) for rung in rungs], [int(pushed[last_rung == rung].sum()) for rung in rungs]
    )
    assert curve == pytest.approx(ecdf(CensoredData.right_censored(last_rung, ~pushed)).cdf.evaluate(rungs).tolist())


def test_the_curve_is_none_until_a_trial_is_at_risk_and_then_carries_forward():
    assert compute_kaplan_meier([0, 4, 0, 3, 0], [0, 1, 0, 3, 0]) == [None, 0.25, 0.25, 1, 1]


def test_the_variance_between_clusters_agrees_with_statsmodels():
    events, sizes = [0, 3, 9, 1, 4], [5, 8, 9, 2, 12]
    outcomes = np.concatenate([np.arange(n) < k for k, n in zip(events, sizes, strict=True)]).astype(float)
    groups = np.repeat(range(len(sizes)), sizes)
    fit = sm.OLS(outcomes, np.ones(len(outcomes))).fit(cov_type="cluster", cov_kwds={"groups": groups})
    assert compute_cluster_variance(events, sizes) == pytest.approx(fit.bse[0] ** 2)


def test_variants_that_are_all_or_nothing_count_as_one_trial_each():
    assert compute_clustered_interval([(18, 18)] * 2 + [(0, 18)] * 4) == pytest.approx(
        proportion_confint(2, 6, method="wilson")
    )


def test_clusters_of_one_trial_are_independent_trials():
    assert compute_clustered_interval([(1, 1)] * 5 + [(0, 1)] * 13) == compute_wilson_interval(5, 18)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(tallies, min_size=2, max_size=12))
def test_the_clustered_interval_holds_wilsons_and_treats_both_outcomes_alike(clusters):
    low, high = compute_clustered_interval(clusters)
    inner = compute_wilson_interval(*map(sum, zip(*clusters, strict=True)))
    assert 0 <= low <= inner[0] < inner[1] <= high <= 1
    assert compute_clustered_interval([(n - k, n) for k, n in clusters]) == pytest.approx((1 - high, 1 - low))


@pytest.mark.parametrize(("rate", "icc"), [(0.5, 0.1), (0.1, 0.3), (0.9, 0.5)])
def test_the_clustered_interval_covers_where_wilsons_does_not(rate, icc):
    rng = np.random.default_rng(0)
    studies = rng.binomial(18, rng.beta(rate * (1 / icc - 1), (1 - rate) * (1 / icc - 1), (1500, 6))).tolist()

    def compute_coverage(intervals):
        return np.mean([low <= rate <= high for low, high in intervals])

    assert compute_coverage(compute_clustered_interval([(k, 18) for k in study]) for study in studies) >= 0.93
    assert compute_coverage(compute_wilson_interval(sum(study), 108) for study in studies) < 0.8


def test_a_plain_summary_loads_neither_numpy_nor_scipy():
    script = (
        "import sys; from rooftop.stats import comparisons, power, rates;"
        "rates.compute_wilson_interval(1, 2); rates.compute_rate_bounds(1, 2, 3);"
        "rates.compute_kaplan_meier([2], [1]); comparisons.compute_mcnemar_p(1, 2);"
        "assert not {'numpy', 'scipy'} & set(sys.modules);"
        "power.estimate_half_width([4] * 15); assert 'scipy.stats' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_the_curves_intervals_are_wilsons_while_no_trial_is_lost_and_greenwoods_after():
    uncensored = compute_kaplan_meier_intervals([20, 20, 15, 15], [0, 5, 0, 3])
    assert np.array(uncensored) == pytest.approx(
        np.array([proportion_confint(k, 20, method="wilson") for k in (0, 5, 5, 8)])
    )
    survival, greenwood = 15 / 20 * 7 / 10, 5 / (20 * 15) + 3 / (10 * 7)
    size = survival * (1 - survival) / (survival**2 * greenwood)
    assert compute_kaplan_meier_intervals([20, 10], [5, 3])[1] == pytest.approx(
        proportion_confint((1 - survival) * size, size, method="wilson")
    )
