"""Counts of trial outcomes by cluster, from which every rate and comparison is computed."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from rooftop.stats.clustering import Z_95
from rooftop.stats.rates import Interval, Rate, Tally, compute_rate_bounds, pool_tallies


@dataclass(frozen=True, kw_only=True)
class RateEstimate(Rate):
    """A rate over the scored trials. `bounds` are its minimum and maximum over all outcomes of the `lost` trials.

    `bounds_ci` is the 95% interval around the bounds, clustered if there are several variants. Reports quote it.
    """

    lost: int
    bounds: Interval | None
    bounds_ci: Interval | None

    @property
    def total(self) -> int:
        return self.n + self.lost


@dataclass(frozen=True)
class ClusterCounts:
    """For each cluster, the tally of the `scored` trials and the count of the `lost` ones.

    `excluded` names the clusters with a trial that stopped before the measure applied.
    """

    scored: Mapping[str, Tally]
    lost: Mapping[str, int] = field(default_factory=dict)
    excluded: frozenset[str] = frozenset()

    @property
    def planned_clusters(self) -> set[str]:
        return {*self.scored, *self.lost, *self.excluded}

    @property
    def lost_count(self) -> int:
        return sum(self.lost.values())

    def compute_rate(self, z: float = Z_95) -> Rate:
        """Return the event rate among the scored trials, with intervals at the critical value `z`."""
        return Rate.from_tallies(list(self.scored.values()), z)

    def compute_estimate(self, z: float = Z_95) -> RateEstimate:
        return RateEstimate(
            **vars(self.compute_rate(z)),
            lost=self.lost_count,
            bounds=self.compute_bounds(),
            bounds_ci=self.compute_lost_trial_bounds_interval(z),
        )

    def compute_bounds(self) -> Interval | None:
        """Return the event rate if no lost trial was an event, and the rate if all were."""
        events, n = pool_tallies(list(self.scored.values()))
        return compute_rate_bounds(events, n - events, self.lost_count)

    def compute_lost_trial_bounds_interval(self, z: float = Z_95) -> Interval | None:
        """Return the 95% interval around the bounds, clustered if there are several clusters."""
        lowest, highest = (self.impute_lost_trials(as_events=as_events).compute_rate(z) for as_events in (False, True))
        low, high = lowest.variant_ci or lowest.ci, highest.variant_ci or highest.ci
        return (low[0], high[1]) if low and high else None

    def impute_lost_trials(self, *, as_events: bool) -> ClusterCounts:
        """Return the counts with every lost trial scored as an event if `as_events`, and otherwise as a non-event."""
        scored = dict(self.scored)
        for cluster, lost in self.lost.items():
            events, n = scored.get(cluster, (0, 0))
            scored[cluster] = (events + lost if as_events else events, n + lost)
        return ClusterCounts(scored)


def count_outcomes(outcomes: Iterable[tuple[str, bool | None]]) -> ClusterCounts:
    """Count `outcomes`, each a (cluster name, is_event) pair in which None marks a lost trial.

    Cluster names are case-insensitive, as the names of photographs are.
    """
    scored: dict[str, Tally] = {}
    lost: Counter[str] = Counter()
    for (name, is_event), repeat_count in Counter(outcomes).items():
        cluster = name.casefold()
        if is_event is None:
            lost[cluster] += repeat_count
        else:
            events, n = scored.get(cluster, (0, 0))
            scored[cluster] = (events + repeat_count if is_event else events, n + repeat_count)
    return ClusterCounts(scored, dict(lost))
