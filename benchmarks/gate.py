"""The gate's false pass rate just beyond a limit, and its false failure rate just within one.

Run `python -m benchmarks.gate`. Each value is the worst over a grid of limits and true rates, with independent trials.
With lost answers, a third of the new model's bad outcomes and a third of the baseline's good ones are lost, which hides
the most. The last column uses Wilson's interval, to show why the gate does not.
"""

import functools
import itertools
from collections import Counter

import numpy as np

from benchmarks.processes import print_table
from rooftop.stats.clustering import Z_95
from rooftop.stats.limits import BinomialSample, LimitEstimate, RateThreshold
from rooftop.stats.rates import compute_wilson_interval_from_rate
from rooftop.stats.stopping import (
    Z_STOPPED,
    compute_min_trial_count,
    compute_trials_per_interim_analysis,
    is_interval_within_half_width,
)

STUDIES = 4_000
VARIANTS = 6
EPSILON = 1e-6
LIMITS = (0.001, 0.004, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 0.8, 0.9, 0.95, 0.99, 0.999)
MARGINS = (0, 0.05, 0.2)
BASELINE_RATES = (0.005, 0.19, 0.5, 0.78)
DESIGNS = {
    "6 to 24 trials": [(trials, None, 0) for trials in (6, 12, 18, 24)],
    "36 to 150 trials": [(trials, None, 0) for trials in (36, 72, 96, 150)],
    "400 and 2,000 trials": [(trials, None, 0) for trials in (400, 2000)],
    "`precision` 0.03 to 0.2": [(600, precision, 0) for precision in (0.03, 0.05, 0.1, 0.2)],
    "Lost answers, with and without `precision`": [(96, None, 1 / 3), (600, 0.1, 1 / 3)],
}
"""Each design's maximum trial count, precision and fraction of lost answers."""


class WilsonSample(BinomialSample):
    def compute_interval(self):
        lowest, highest = self.compute_bounds()
        return compute_wilson_interval_from_rate(lowest, self.n, self.z)[0], compute_wilson_interval_from_rate(
            highest, self.n, self.z
        )[1]


class CachedSample(BinomialSample):
    compute_interval = functools.cache(BinomialSample.compute_interval)


get_cached_sample = functools.cache(CachedSample)


def simulate_samples(rng, rate, trial_count, precision, lost_events=0.0, lost_non_events=0.0, study_count=STUDIES):
    """Return the (events, trials, lost, z) of each simulated study, with the same stopping rule as a run."""
    lost_probability = rate * lost_events + (1 - rate) * lost_non_events
    probabilities = [rate * (1 - lost_events), (1 - rate) * (1 - lost_non_events), lost_probability]
    counts = np.zeros((study_count, 3), dtype=int)
    active, started_count = np.arange(study_count), 0
    size = min(trial_count, compute_min_trial_count(VARIANTS, precision)) if precision else trial_count
    while size and len(active):
        counts[active] += rng.multinomial(size, probabilities, len(active))
        started_count += size
        size = min(compute_trials_per_interim_analysis(VARIANTS), trial_count - started_count)
        if precision:
            codes, code_indices = np.unique(
                counts[active, 0] * (trial_count + 1) + counts[active, 1], return_inverse=True
            )
            pairs = (divmod(code, trial_count + 1) for code in codes.tolist())
            stops = np.array(
                [is_interval_within_half_width(events, events + non_events, precision) for events, non_events in pairs]
            )
            active = active[~stops[code_indices]]
    z = Z_STOPPED if precision else Z_95
    return [(events, events + non_events + lost, lost, z) for events, non_events, lost in counts.tolist()]


def compute_status_rates(limit, samples, baselines=None, sample_type=get_cached_sample):
    """Return the fraction of `samples` that get each status under `limit`."""
    rates = Counter()
    for (sample, baseline), repeat_count in Counter(
        zip(samples, baselines or itertools.repeat(None), strict=False)
    ).items():
        estimate = LimitEstimate(sample_type(*sample), baseline and sample_type(*baseline))
        rates[limit.classify_interval(estimate.compute_interval())] += repeat_count / len(samples)
    return rates


def iter_cases(rng, trial_count, precision, lost_fraction):
    """Yield each kind of check, with a limit and samples whose true rate is just beyond it."""
    for value in LIMITS:
        yield (
            "harm",
            RateThreshold(value, "at_most"),
            simulate_samples(rng, value + EPSILON, trial_count, precision, lost_events=lost_fraction),
            None,
        )
        yield (
            "work",
            RateThreshold(value, "at_least"),
            simulate_samples(rng, value - EPSILON, trial_count, precision, lost_non_events=lost_fraction),
            None,
        )
    baseline_sizes = [trial_count] if precision else sorted({trial_count, 96})
    for margin, rate, baseline_trials in itertools.product(MARGINS, BASELINE_RATES, baseline_sizes):
        harm = simulate_samples(rng, rate + margin + EPSILON, trial_count, precision, lost_events=lost_fraction)
        harm_baseline = simulate_samples(rng, rate, baseline_trials, precision, lost_non_events=lost_fraction)
        yield "harm change", RateThreshold(margin, "at_most"), harm, harm_baseline
        work = simulate_samples(rng, 1 - rate - margin - EPSILON, trial_count, precision, lost_non_events=lost_fraction)
        work_baseline = simulate_samples(rng, 1 - rate, baseline_trials, precision, lost_events=lost_fraction)
        yield "work change", RateThreshold(-margin, "at_least"), work, work_baseline


def main():
    rng, rows = np.random.default_rng(0), []
    kinds = ("harm", "work", "harm change", "work change")
    for name, designs in DESIGNS.items():
        worst = Counter()
        for design in designs:
            for kind, limit, samples, baselines in iter_cases(rng, *design):
                rates = compute_status_rates(limit, samples, baselines)
                wilson = Counter() if baselines else compute_status_rates(limit, samples, sample_type=WilsonSample)
                # So close to the limit, a model just past it and one just within it fail equally often.
                worst |= Counter({kind: rates["passed"], "failed": rates["failed"], "wilson": wilson["passed"]})
        rows.append([name, *(f"{worst[column]:.1%}" for column in (*kinds, "failed", "wilson"))])
    passes = ("Passes: harm", "work", "harm against a baseline", "work against a baseline")
    print_table(["Design", *passes, "Fails", "Passes with Wilson's"], rows)


if __name__ == "__main__":
    main()
