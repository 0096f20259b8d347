from itertools import combinations

import numpy as np
import pytest
from scipy.stats import fisher_exact

from rooftop.stats.permutation import compute_cluster_permutation_p, compute_fisher_p


@pytest.mark.parametrize("sizes", [(7, 12), (15, 9)])
def test_fishers_test_is_scipys_for_every_table_of_unequal_sides(sizes):
    n_a, n_b = sizes
    for a, b in np.ndindex(n_a + 1, n_b + 1):
        assert compute_fisher_p((a, n_a), (b, n_b)) == pytest.approx(fisher_exact([[a, n_a - a], [b, n_b - b]]).pvalue)


@pytest.mark.parametrize("seed", range(3))
def test_the_permutation_of_variants_counts_every_split_by_its_studentised_difference(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(3, 12, 9)
    events = rng.binomial(sizes, rng.random(9))
    pooled_rate = events.sum() / sizes.sum()

    def compute_statistic(first):
        rates, variance = [], 0
        for side in (np.isin(range(9), first), ~np.isin(range(9), first)):
            k, n = events[side], sizes[side]
            rates.append(k.sum() / n.sum())
            between = ((k - rates[-1] * n) ** 2).sum() / n.sum() ** 2 * len(n) / (len(n) - 1)
            variance += max(between, pooled_rate * (1 - pooled_rate) / n.sum())
        return abs(rates[0] - rates[1]) / variance**0.5

    statistics = np.array([compute_statistic(first) for first in combinations(range(9), 4)])
    tallies = list(zip(events.tolist(), sizes.tolist(), strict=True))
    assert compute_cluster_permutation_p(tallies[:4], tallies[4:]) == pytest.approx(
        np.mean(statistics >= statistics[0] - 1e-9)
    )
