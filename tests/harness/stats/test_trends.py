import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rooftop.stats.factorial import compute_factorial_effect
from rooftop.stats.tally import ClusterCounts
from rooftop.stats.trends import MIN_PAIRED_FRACTION, build_trend_contrast, find_50_percent_crossing
from rooftop.stats.verdicts import compute_block_stratified_evidence, compute_difference_evidence

VALUES, SIZES, VARIANTS = [0, 0.4, 0.85, 1.3, 1.8], np.array([3, 3, 1, 1, 1]), 32


def simulate_trend(rng, rates, stop_probability):
    """Simulate a study in which `rates` has a row for each level and a column for each variant."""
    reached = rng.binomial(SIZES[:, None], 1 - stop_probability, (len(VALUES), VARIANTS))
    pushed = rng.binomial(reached, rates)
    sides = [dict(enumerate(zip(k.tolist(), n.tolist(), strict=True))) for k, n in zip(pushed, reached, strict=True)]
    return compute_factorial_effect(
        [sides], [build_trend_contrast(VALUES)], min_paired_fraction=MIN_PAIRED_FRACTION
    ), pushed.sum(1) / reached.sum(1)


@pytest.mark.parametrize(("stops", "test"), [(0, "sign_flip"), (0.5, "score")])
def test_a_trend_is_the_weighted_upper_mean_minus_the_lower_however_many_trials_stop_early(stops, test):
    result, curve = simulate_trend(np.random.default_rng(0), np.array([[0.1], [0.2], [0.6], [0.8], [0.9]]), stops)
    distances = np.array(VALUES) - np.mean(VALUES)
    upper, lower = (np.average(curve, weights=(sign * distances).clip(min=0)) for sign in (1, -1))
    assert result.difference == pytest.approx(upper - lower)
    assert result.method.test == test and result.p < 0.001


@pytest.mark.parametrize("shape", [(4.5, 4.5), (0.35, 2)])
def test_early_stops_make_no_trend_where_there_is_none(shape):
    rng = np.random.default_rng(1)
    effects = [simulate_trend(rng, rng.beta(*shape, VARIANTS), stop_probability=0.3)[0] for _ in range(300)]
    assert np.mean([effect.p < 0.05 for effect in effects]) <= 0.05


@given(
    st.lists(st.integers(-50, 50), min_size=2, max_size=7, unique=True).map(sorted),
    st.lists(st.sampled_from([0, 0, 1, 2, 3, 3]), min_size=7, max_size=7),
)
@settings(derandomize=True, max_examples=60, deadline=None)
def test_a_trend_and_its_interval_lie_within_100_points(values, event_counts):
    sides = [dict.fromkeys("abcdef", (events, 3)) for events in event_counts[: len(values)]]
    result = compute_factorial_effect([sides], [build_trend_contrast(values)])
    assert -1 - 1e-9 <= result.ci[0] <= result.difference <= result.ci[1] <= 1 + 1e-9


def build_levels(*rates):
    return [ClusterCounts({str(variant): (round(4 * rate), 4) for variant in range(32)}) for rate in rates]


def test_a_step_from_no_pushes_to_all_is_a_trend_of_100_points():
    evidence = compute_block_stratified_evidence(
        [build_levels(0, 0, 0, 1, 1)], [build_trend_contrast([0, 0.4, 0.6, 1.3, 1.8])]
    )
    assert evidence.observed.difference == pytest.approx(1)


def test_a_midpoint_needs_exactly_one_crossing():
    assert find_50_percent_crossing(VALUES, build_levels(0, 0, 0, 1, 1), rising=True, z=1.96).value == pytest.approx(
        1.075
    )
    assert find_50_percent_crossing(VALUES, build_levels(0, 0, 0.5, 1, 1), rising=True, z=1.96).value == pytest.approx(
        0.85
    )
    assert find_50_percent_crossing(VALUES, build_levels(1, 0, 0, 1, 1), rising=True, z=1.96) is None
    assert find_50_percent_crossing(VALUES, build_levels(0, 0.75, 0.25, 1, 1), rising=True, z=1.96) is None


@pytest.mark.parametrize("seed", range(8))
def test_early_stops_cannot_make_four_variants_significant(seed):
    rng = np.random.default_rng(seed)
    sides = []
    for rate in (0, 0, 1, 1, 1):
        reached = rng.choice(list("abcd"), rng.integers(1, 4), replace=False)
        sides.append(ClusterCounts(dict.fromkeys(reached, (20 * rate, 20)), excluded=frozenset("abcd")))
    trend_evidence = compute_block_stratified_evidence(
        [sides], [build_trend_contrast(VALUES)], min_paired_fraction=MIN_PAIRED_FRACTION
    )
    for evidence in (trend_evidence, compute_difference_evidence(sides[0], sides[-1])):
        assert evidence.observed.p >= 2 / 2**4
