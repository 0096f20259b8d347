"""Design effects for trials that are clustered by variant."""

import functools
from collections.abc import Sequence

lazy from scipy.special import stdtrit

Z_95 = 1.959963984540054

# Six variants, or a few events, give a poor estimate of the intra-class correlation. The estimate is therefore
# shrunk towards this prior, whose weight is in variants. Both values were chosen with benchmarks/coverage.py.
ASSUMED_ICC = 0.3
ASSUMED_WEIGHT = 1


@functools.cache
def compute_t_critical_value_95(degrees_of_freedom: int) -> float:
    """Return the two-sided 95% critical value of Student's t distribution."""
    return float(stdtrit(degrees_of_freedom, 0.975))


def compute_cluster_variance(totals: Sequence[float], sizes: Sequence[float]) -> float:
    """Return the cluster-robust variance of `sum(totals) / sum(sizes)`. Requires at least two clusters."""
    total_size = sum(sizes)
    ratio = sum(totals) / total_size
    squared_residuals = sum((total - ratio * n) ** 2 for total, n in zip(totals, sizes, strict=True))
    return squared_residuals / total_size**2 * len(sizes) / (len(sizes) - 1)


def compute_design_effect(
    sizes: Sequence[float], *, between_variance: float, independent_variance: float, rare_event_count: float
) -> float:
    """Return the divisor that converts clustered counts to an effective number of independent trials.

    This is Korn and Graubard's adjustment: `between_variance / independent_variance`, times (t / z)^2 for the few
    degrees of freedom. It differs from theirs in two ways. The ratio is shrunk towards `ASSUMED_ICC`, more strongly
    with few clusters or a small `rare_event_count` (the count of the rarer outcome). And the result is clamped, so that
    a cluster counts as at least one trial and at most its size.

    The correlation cannot be estimated from fewer than two events, so each cluster then counts as one trial.
    """
    weighted_mean_size = sum(n * n for n in sizes) / sum(sizes)
    if weighted_mean_size <= 1 or rare_event_count < 2 or independent_variance <= 0:
        return max(weighted_mean_size, 1.0)
    degrees_of_freedom = len(sizes) - 1
    assumed, observed = 1 + (weighted_mean_size - 1) * ASSUMED_ICC, between_variance / independent_variance
    weight = min(degrees_of_freedom, (rare_event_count - 1) / 2)
    effect = (weight * observed + ASSUMED_WEIGHT * assumed) / (weight + ASSUMED_WEIGHT)
    t_correction = (compute_t_critical_value_95(degrees_of_freedom + ASSUMED_WEIGHT) / Z_95) ** 2
    return min(max(effect * t_correction, 1.0), weighted_mean_size)
