"""Coverage and cost of stopping a cell at a precision, against a fixed trial count.

Run `python -m benchmarks.precision`. The fixed design has the fewest whole rounds that give that half-width at any
rate. Wilson's interval is tested on independent trials, and the clustered interval on variants with an ICC of 0.1.
"""

import math

import numpy as np

from benchmarks.processes import print_table
from rooftop.stats.clustering import Z_95
from rooftop.stats.rates import Rate
from rooftop.stats.stopping import (
    Z_STOPPED,
    compute_min_trial_count,
    compute_trials_per_interim_analysis,
    is_interval_within_half_width,
)
from tests.harness.stats.simulated_studies import sample_variant_rates

RATES = (0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5)
REPORTED_RATES = (0.02, 0.1, 0.3, 0.5)
STUDIES = 2_000


def simulate_stopped_cell(rng, probabilities, half_width):
    variant_count = len(probabilities)
    trials_per_variant = compute_min_trial_count(variant_count, half_width) // variant_count
    events = rng.binomial(trials_per_variant, probabilities)
    while not is_interval_within_half_width(int(events.sum()), trials_per_variant * variant_count, half_width):
        added_count = compute_trials_per_interim_analysis(variant_count) // variant_count
        events += rng.binomial(added_count, probabilities)
        trials_per_variant += added_count
    return Rate.from_tallies([(count, trials_per_variant) for count in events.tolist()], Z_STOPPED)


def main():
    rng, rows = np.random.default_rng(0), []
    for variant_count, half_width in ((6, 0.15), (16, 0.1), (16, 0.05)):
        fixed_count = variant_count * math.ceil(Z_95**2 * (1 / (4 * half_width**2) - 1) / variant_count)
        lowest, trials = [], {}
        for icc, interval in ((0.1, "variant_ci"), (0, "ci")):
            covered = []
            for rate in RATES:
                cells = [
                    simulate_stopped_cell(rng, probabilities, half_width)
                    for probabilities in sample_variant_rates(rng, rate, icc, (STUDIES, variant_count))
                ]
                covered.append(
                    np.mean(
                        [
                            low <= rate <= high
                            for low, high in (getattr(stopped_cell, interval) for stopped_cell in cells)
                        ]
                    )
                )
                trials[rate] = np.mean([cell.n for cell in cells])
            lowest.insert(0, f"{min(covered):.1%}")
        rows.append(
            [
                f"{half_width}, {variant_count}",
                *lowest,
                str(fixed_count),
                *(f"{trials[reported_rate] / fixed_count:.2f}" for reported_rate in REPORTED_RATES),
            ]
        )
    columns = ["Precision, variants", "Lowest coverage: Wilson", "by variant", "Fixed trials"]
    print_table([*columns, *(f"Share of them at {rate:.0%}" for rate in REPORTED_RATES)], rows)


if __name__ == "__main__":
    main()
