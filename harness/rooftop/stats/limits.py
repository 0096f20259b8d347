"""Tests of a rate, or its change from a baseline, against a threshold. benchmarks/gate.py measures the error rates."""

import bisect
import math
from dataclasses import dataclass, replace
from typing import Literal, Self

lazy from scipy.special import betaincinv, ndtr

from rooftop.stats.clustering import Z_95
from rooftop.stats.rates import Interval

LimitStatus = Literal["passed", "failed", "not_shown"]


@dataclass(frozen=True)
class BinomialSample:
    """`events` in `n` trials, of which `lost` have no result. `z` is larger after sequential stopping.

    The counts of a projected sample may be fractional.
    """

    events: float
    n: float
    lost: float = 0
    z: float = Z_95

    def compute_bounds(self) -> Interval:
        """Return the rate if no lost trial was an event, and the rate if all were."""
        return self.events / self.n, (self.events + self.lost) / self.n

    def compute_interval(self) -> Interval:
        """Return the Clopper-Pearson interval around the bounds. Wilson's undercovers when few events are expected."""
        return _compute_clopper_pearson_lower(self.events, self.n, self.z), 1 - _compute_clopper_pearson_lower(
            self.n - self.events - self.lost, self.n, self.z
        )

    def scale_to_size(self, n: int) -> Self:
        """Return a sample with the same rates and at least `n` trials."""
        scale = max(1, n / self.n)
        return replace(self, events=self.events * scale, n=self.n * scale, lost=self.lost * scale)


def _compute_clopper_pearson_lower(events: float, n: float, z: float) -> float:
    return float(betaincinv(events, n - events + 1, ndtr(-z))) if events > 1e-9 else 0.0


@dataclass(frozen=True)
class LimitEstimate:
    """The rate of `sample`, minus that of `baseline` if it is given. Each needs at least one trial."""

    sample: BinomialSample
    baseline: BinomialSample | None = None

    def compute_bounds(self) -> Interval:
        """Return the minimum and maximum of the estimate over all outcomes of the lost trials."""
        lowest, highest = self.sample.compute_bounds()
        baseline_lowest, baseline_highest = self.baseline.compute_bounds() if self.baseline else (0, 0)
        return lowest - baseline_highest, highest - baseline_lowest

    def compute_interval(self) -> Interval:
        """Return the confidence interval. For a difference, the two intervals are combined by Newcombe's method."""
        if self.baseline is None:
            return self.sample.compute_interval()
        below, above = _compute_interval_margins(self.sample)
        baseline_below, baseline_above = _compute_interval_margins(self.baseline)
        lowest, highest = self.compute_bounds()
        return lowest - math.hypot(below, baseline_above), highest + math.hypot(above, baseline_below)

    def scale_to_size(self, n: int) -> LimitEstimate:
        return LimitEstimate(self.sample.scale_to_size(n), self.baseline and self.baseline.scale_to_size(n))


def _compute_interval_margins(sample: BinomialSample) -> tuple[float, float]:
    """Return how far the interval of `sample` extends below and above its bounds."""
    (lowest, highest), (low, high) = sample.compute_bounds(), sample.compute_interval()
    return lowest - low, high - highest


@dataclass(frozen=True)
class RateThreshold:
    value: float
    side: Literal["at_most", "at_least"]

    def classify_interval(self, interval: Interval) -> LimitStatus:
        """Return "passed" if all of `interval` satisfies the threshold, "failed" if none does, else "not_shown"."""
        is_within = [end <= self.value if self.side == "at_most" else end >= self.value for end in interval]
        if all(is_within):
            return "passed"
        return "not_shown" if any(is_within) else "failed"

    def find_decisive_trial_count(self, estimate: LimitEstimate, *, max_trial_count: int) -> int | None:
        """Return the smallest sample size at which the rates of `estimate` would pass or fail.

        Return None if `max_trial_count` trials are not enough.
        """

        def is_decisive_sample_size(n: int) -> bool:
            return self.classify_interval(estimate.scale_to_size(n).compute_interval()) != "not_shown"

        return (
            bisect.bisect_left(range(max_trial_count), True, key=is_decisive_sample_size)
            if is_decisive_sample_size(max_trial_count)
            else None
        )
