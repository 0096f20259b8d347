"""Two-sided permutation tests: exact where enumeration is fast, and otherwise Monte Carlo with a fixed seed."""

import math
from collections.abc import Sequence
from itertools import combinations

lazy import numpy as np
lazy from numpy.typing import NDArray
lazy from scipy.special import chdtrc

from rooftop.stats.rates import Tally

MAX_EXACT_FLIP_CLUSTERS = 16
FLIP_DRAW_COUNT = (1 << MAX_EXACT_FLIP_CLUSTERS) - 1
DRAW_COUNT = 9_999
SEED = 0
MAX_PERMUTED_STRATA = 60
_MAX_PERMUTED_SCORES = 1_000_000

# Rounding error must not break a tie between a permuted statistic and the observed one.
_TIE_TOLERANCE = 1e-9


def compute_min_sign_flip_p(cluster_count: int) -> float:
    return max(2.0 ** (1 - cluster_count), 1 / (FLIP_DRAW_COUNT + 1))


def _enumerate_signed_sums(values: Sequence[float]) -> list[float]:
    sums = [0.0]
    for value in values:
        sums = [total + signed for total in sums for signed in (value, -value)]
    return sums


def compute_max_sign_flip_p(contrasts: Sequence[Sequence[float]], observed: float) -> float:
    """Return the fraction of sign patterns under which the sum of some contrast is as extreme as `observed`.

    Each of `contrasts` holds one difference for each cluster. A cluster's differences change sign together, so the
    p-value is corrected for selecting the largest contrast.
    """
    # A canonical sign and order make the Monte Carlo result independent of the order of the input.
    clusters = sorted(max(row, tuple(-x for x in row)) for row in zip(*contrasts, strict=True) if any(row))
    is_exact = len(clusters) <= MAX_EXACT_FLIP_CLUSTERS
    max_statistics = np.zeros(1 << len(clusters) if is_exact else FLIP_DRAW_COUNT)
    for differences in zip(*clusters, strict=True):
        rng, totals = np.random.default_rng(SEED), np.zeros(1)
        # Processing eight signs at a time bounds time and memory when there are thousands of variants.
        for start in range(0, len(differences), 8):
            sums = _enumerate_signed_sums(differences[start : start + 8])
            totals = np.add.outer(totals, sums).ravel() if is_exact else totals + rng.choice(sums, FLIP_DRAW_COUNT)
        np.maximum(max_statistics, np.abs(totals), out=max_statistics)
    extreme_count = int((max_statistics >= abs(observed) - _TIE_TOLERANCE).sum())
    return extreme_count / len(max_statistics) if is_exact else (1 + extreme_count) / (FLIP_DRAW_COUNT + 1)


def compute_batch_sign_flip_p(differences: NDArray[np.int64]) -> NDArray[np.float64]:
    """Return the exact sign-flip p-value of each row of integer `differences`.

    A sign pattern is as extreme as the data if the magnitudes with its minority sign sum to no more than in the data.
    """
    magnitudes = np.abs(differences)
    minority_sums = (magnitudes.sum(axis=1) - np.abs(differences.sum(axis=1))) // 2
    sums = np.arange(minority_sums.max(initial=0) + 1)
    # The left half stays zero, so a window that starts `magnitude` before the right half is that half, shifted.
    padded = np.zeros((len(magnitudes), 2 * len(sums)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, len(sums), axis=1)
    probabilities = padded[:, len(sums) :]
    probabilities[:, 0] = 0.5 ** magnitudes.shape[1]
    rows = np.arange(len(magnitudes))
    for magnitude in magnitudes.T:
        probabilities += windows[rows, (len(sums) - magnitude).clip(min=0)]
    one_tail: NDArray[np.float64] = (probabilities * (sums <= minority_sums[:, None])).sum(axis=1)
    return (2 * one_tail).clip(max=1)


def compute_min_permutation_p(cluster_count_a: int, cluster_count_b: int) -> float:
    split_count = math.comb(cluster_count_a + cluster_count_b, cluster_count_a)
    extreme_count = 2 if cluster_count_a == cluster_count_b else 1
    return extreme_count / split_count if split_count <= DRAW_COUNT else 1 / (DRAW_COUNT + 1)


def compute_cluster_permutation_p(a: Sequence[Tally], b: Sequence[Tally]) -> float:
    """Permute whole clusters between `a` and `b`. The difference is studentised, since their variances may differ."""
    first, second = sorted([sorted(a), sorted(b)], key=lambda side: (len(side), side))
    events, sizes = np.array([*first, *second], dtype=float).T
    total_cluster_count = len(sizes)
    pooled_rate = events.sum() / sizes.sum()
    if pooled_rate in (0, 1):
        return 1.0
    columns = np.stack([events, sizes, events**2, events * sizes, sizes**2])
    if math.comb(total_cluster_count, len(first)) <= DRAW_COUNT:
        splits = np.array(list(combinations(range(total_cluster_count), len(first))))
        first_sums = columns[:, splits].sum(axis=2)
    else:
        rng = np.random.default_rng(SEED)
        first_sums = np.zeros((len(columns), DRAW_COUNT + 1))
        remaining_slots = np.full(DRAW_COUNT + 1, len(first))
        for index in range(total_cluster_count):
            is_selected = rng.random(DRAW_COUNT + 1) * (total_cluster_count - index) < remaining_slots
            is_selected[0] = index < len(first)
            first_sums += columns[:, [index]] * is_selected
            remaining_slots -= is_selected
    rates, variance = [], np.zeros(first_sums.shape[1])
    for sums, cluster_count in (
        (first_sums, len(first)),
        (columns.sum(axis=1, keepdims=True) - first_sums, len(second)),
    ):
        k, n, kk, kn, nn = sums
        rate = k / n
        between = (kk - 2 * rate * kn + rate**2 * nn) / n**2 * cluster_count / (cluster_count - 1)
        variance += np.maximum(between, pooled_rate * (1 - pooled_rate) / n)
        rates.append(rate)
    statistic = np.abs(rates[0] - rates[1]) / np.sqrt(variance)
    return float(np.mean(statistic >= statistic[0] - _TIE_TOLERANCE))


def _compute_hypergeometric_pmf(a: Tally, b: Tally) -> tuple[int, list[float]]:
    """Return the minimum event count of `a` given the margins, and the probability of each count from there on."""
    events, n_a, n_b = a[0] + b[0], a[1], b[1]
    min_events = max(0, events - n_b)
    log_weights = [
        -math.fsum(math.lgamma(cell + 1) for cell in (k, n_a - k, events - k, n_b - events + k))
        for k in range(min_events, min(events, n_a) + 1)
    ]
    max_log_weight = max(log_weights)
    weights = [math.exp(log_weight - max_log_weight) for log_weight in log_weights]
    total = math.fsum(weights)
    return min_events, [weight / total for weight in weights]


def _compute_two_sided_p(probabilities: Sequence[float], index: int) -> float:
    """Return the total probability of the outcomes that are no more probable than the one at `index`."""
    limit = probabilities[index] * (1 + 1e-7)
    return math.fsum(probability for probability in probabilities if probability <= limit) / math.fsum(probabilities)


def compute_fisher_p(a: Tally, b: Tally) -> float:
    """Return the two-sided p-value of Fisher's exact test for tallies `a` and `b`."""
    min_events, probabilities = _compute_hypergeometric_pmf(a, b)
    return _compute_two_sided_p(probabilities, a[0] - min_events)


def compute_min_fisher_p(n_a: int, n_b: int) -> float:
    return compute_fisher_p((n_a, n_a), (0, n_b))


def compute_stratified_fisher_p(pairs: Sequence[tuple[Tally, Tally]]) -> float:
    """Return the p-value of Birch's exact test, which is Fisher's with the margins of each of `pairs` fixed."""
    index, distribution = 0, np.ones(1)
    for a, b in pairs:
        min_events, probabilities = _compute_hypergeometric_pmf(a, b)
        index += a[0] - min_events
        distribution = np.convolve(distribution, probabilities)
    return _compute_two_sided_p(distribution.tolist(), index)


def compute_stratified_permutation_p(strata: Sequence[Sequence[Tally]]) -> float:
    """Test the generalised Cochran-Mantel-Haenszel statistic by permuting the events within each of `strata`.

    With more than `MAX_PERMUTED_STRATA` strata, the statistic's chi-squared distribution replaces the permutations.
    """
    rng = np.random.default_rng(SEED)
    group_count = max(map(len, strata))
    draw_count = DRAW_COUNT if len(strata) <= MAX_PERMUTED_STRATA else 0
    excess = np.zeros((draw_count + 1, group_count))
    covariance = np.zeros((group_count, group_count))
    for stratum in sorted(map(list, strata)):
        events, sizes = np.array(stratum + [(0, 0)] * (group_count - len(stratum))).T
        k, n = int(events.sum()), int(sizes.sum())
        fractions = sizes / n
        excess += np.vstack([events, rng.multivariate_hypergeometric(sizes, k, draw_count)]) - k * fractions
        covariance += k * (n - k) / (n - 1) * (np.diag(fractions) - np.outer(fractions, fractions))
    statistic = (excess @ np.linalg.pinv(covariance, rcond=1e-10, hermitian=True) * excess).sum(axis=1)
    if not draw_count:
        return float(chdtrc(np.linalg.matrix_rank(covariance, rtol=1e-10, hermitian=True), statistic[0]))
    return float(np.mean(statistic >= statistic[0] - _TIE_TOLERANCE))


def compute_score_permutation_p(strata: Sequence[Sequence[tuple[int, float]]]) -> float:
    """Test for equal mean scores by permuting within each of `strata`, which holds (group, centred score) pairs."""
    rng = np.random.default_rng(SEED)
    groups = [group for stratum in strata for group, _ in stratum]
    group_sizes = np.bincount(groups)
    draw_count = min(DRAW_COUNT, max(DRAW_COUNT // 10, _MAX_PERMUTED_SCORES // len(groups)))
    totals = np.zeros((draw_count + 1, len(group_sizes)))
    for stratum in strata:
        membership = np.eye(len(group_sizes))[[group for group, _ in stratum]]
        scores = np.tile([score for _, score in stratum], (draw_count + 1, 1))
        rng.permuted(scores[1:], axis=1, out=scores[1:])  # Row 0 stays as observed.
        totals += scores @ membership
    statistic = (totals**2 / group_sizes.clip(min=1)).sum(axis=1)
    return float(np.mean(statistic >= statistic[0] - _TIE_TOLERANCE))
