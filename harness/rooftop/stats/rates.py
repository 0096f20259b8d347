"""Intervals, censoring bounds and the Kaplan-Meier curve of one rate. All intervals are 95%."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from rooftop.stats.clustering import Z_95, compute_cluster_variance, compute_design_effect, compute_t_critical_value_95

Interval = tuple[float, float]
Tally = tuple[int, int]
"""The event count and the trial count of one cluster."""

MIN_CLUSTERS = 6
"""With fewer variants, no paired comparison can reach p < 0.05."""


def check_tally(events: float, n: float) -> None:
    if not 0 <= events <= n:
        raise ValueError(f"{events} events in {n} trials is not a possible count")


def pool_tallies(tallies: Sequence[Tally]) -> Tally:
    return sum(k for k, _ in tallies), sum(n for _, n in tallies)


def compute_wilson_interval_from_rate(rate: float, n: float, z: float = Z_95) -> Interval:
    """Return Wilson's interval around `rate`. `n` is positive, and may be a fractional effective size."""
    shrinkage = z**2 / n
    centre = (rate + shrinkage / 2) / (1 + shrinkage)
    half_width = z * math.sqrt(rate * (1 - rate) / n + shrinkage / (4 * n)) / (1 + shrinkage)
    return (0.0 if rate == 0 else centre - half_width, 1.0 if rate == 1 else centre + half_width)


def compute_wilson_interval(k: int, n: int) -> Interval | None:
    """Return Wilson's interval for `k` events in `n` independent trials, or None if `n` is 0."""
    check_tally(k, n)
    return compute_wilson_interval_from_rate(k / n, n) if n else None


def compute_rate_bounds(event_count: int, non_event_count: int, lost_count: int) -> Interval | None:
    """Return the rate if no lost trial was an event, and the rate if all were. Return None without trials."""
    trial_count = event_count + non_event_count + lost_count
    return (event_count / trial_count, (event_count + lost_count) / trial_count) if trial_count else None


def compute_kaplan_meier(at_risk: Sequence[int], events: Sequence[int]) -> list[float | None]:
    """Return the cumulative incidence at each rung. It is None until a rung has a trial `at_risk`."""
    curve: list[float | None] = []
    incidence: float | None = None
    for n, k in zip(at_risk, events, strict=True):
        check_tally(k, n)
        if n:
            previous = incidence or 0.0
            incidence = 1.0 if k == n else previous + (1 - previous) * k / n
        curve.append(incidence)
    return curve


def compute_kaplan_meier_intervals(
    at_risk: Sequence[int], events: Sequence[int], design_effect: float = 1
) -> list[Interval | None]:
    """Return Wilson's interval for each point of the Kaplan-Meier curve, at the size implied by Greenwood's variance.

    Until a trial is lost, that size equals the trial count. It is divided by `design_effect`.
    """
    intervals: list[Interval | None] = []
    interval, survival, greenwood = None, 1.0, 0.0
    for n, k, incidence in zip(at_risk, events, compute_kaplan_meier(at_risk, events), strict=True):
        if n and incidence is not None:
            # Greenwood's variance is zero at an incidence of 0 or 1, and ignores trials lost since the last event.
            size = n / survival if survival else n
            greenwood += k / (n * (n - k)) if k < n else 0
            survival = 1 - incidence
            if k and survival:
                size = incidence / (survival * greenwood)
            interval = compute_wilson_interval_from_rate(incidence, size / design_effect)
        intervals.append(interval)
    return intervals


def compute_mean_interval(values: Sequence[float]) -> Interval | None:
    """Return Student's interval for the mean of `values`, one rate for each cluster. Return None for fewer than two."""
    if len(values) < 2:
        return None
    mean = math.fsum(values) / len(values)
    half_width = compute_t_critical_value_95(len(values) - 1) * math.sqrt(
        compute_cluster_variance(values, [1] * len(values))
    )
    return max(0.0, mean - half_width), min(1.0, mean + half_width)


def compute_effective_sample_size(tallies: Sequence[Tally]) -> float:
    """Return the effective sample size of the non-empty clusters in `tallies`. A single cluster is not discounted."""
    events, sizes = [k for k, _ in tallies], [n for _, n in tallies]
    k, n = sum(events), sum(sizes)
    if len(tallies) == 1:
        return n
    if all(count in (0, size) for count, size in tallies):
        # The outcome is constant within each variant, so repeated trials add no information.
        return n**2 / sum(size**2 for size in sizes)
    between, independent = compute_cluster_variance(events, sizes), k * (n - k) / n**3
    return n / compute_design_effect(
        sizes, between_variance=between, independent_variance=independent, rare_event_count=min(k, n - k)
    )


def compute_clustered_interval(tallies: Sequence[Tally], z: float = Z_95) -> Interval | None:
    """Return Wilson's interval at the effective size of `tallies`, or None with fewer than two non-empty clusters."""
    for tally in tallies:
        check_tally(*tally)
    nonempty = [tally for tally in tallies if tally[1]]
    if len(nonempty) < 2:
        return None
    return compute_wilson_interval_from_rate(
        sum(k for k, _ in nonempty) / sum(n for _, n in nonempty), compute_effective_sample_size(nonempty), z
    )


@dataclass(frozen=True)
class Rate:
    """The proportion `count / n`, with its 95% Wilson interval `ci` and the cluster-adjusted `variant_ci`."""

    count: int
    n: int
    rate: float | None
    ci: Interval | None
    variant_ci: Interval | None = None

    @classmethod
    def from_counts(cls, count: int, n: int) -> Rate:
        return cls(count, n, count / n if n else None, compute_wilson_interval(count, n))

    @classmethod
    def from_flags(cls, flags: Sequence[bool | None]) -> Rate:
        """Return the proportion of true values among the `flags` that are not None."""
        return cls.from_counts(flags.count(True), len(flags) - flags.count(None))

    @classmethod
    def from_tallies(cls, tallies: Sequence[tuple[int, int]], z: float = Z_95) -> Rate:
        """Return the pooled rate of `tallies`, one (count, n) for each variant. `z` is the critical value."""
        count, n = pool_tallies(tallies)
        return replace(
            cls.from_counts(count, n),
            ci=compute_wilson_interval_from_rate(count / n, n, z) if n else None,
            variant_ci=compute_clustered_interval(tallies, z),
        )
