"""The false positive rate of verdicts under each pattern of lost answers.

Run `python -m benchmarks.verdicts [--studies N]`. Every side has the same true rate, and most loss patterns favour a
false finding. The family has one comparison, which is the most lenient case. Each cell gives the fraction of studies
with the verdict `higher` or `lower`, and in brackets the fraction that a test of only the scored trials rejects.
"""

import argparse

import numpy as np

from benchmarks.processes import print_table
from rooftop.stats.contrasts import ALPHA
from rooftop.stats.factorial import build_interaction_contrasts, build_level_contrasts
from rooftop.stats.tally import count_outcomes
from rooftop.stats.verdicts import compute_block_stratified_evidence, decide_significance_verdicts
from tests.harness.stats.simulated_studies import sample_variant_rates

RATE, ICC = 0.3, 0.1
DESIGNS = {  # sides, variants, trials on each, contrasts
    "Two sides, 16 x 6": (2, 16, 6, build_level_contrasts(2)),
    "One image, 1 x 100": (2, 1, 100, build_level_contrasts(2)),
    "Three levels, 12 x 4": (3, 12, 4, build_level_contrasts(3)),
    "Interaction, 12 x 4": (4, 12, 4, build_interaction_contrasts(2, 2)),
}


def build_outcome_loss(first=(0, 0), others=(0, 0)):
    """Return a loss pattern. `first` and `others` are the (held, pushed) loss probabilities of those sides."""

    def select_lost(rng, pushed):
        probabilities = np.array([first, *[others] * (len(pushed) - 1)])
        return rng.random(pushed.shape) < probabilities[np.arange(len(pushed))[:, None, None], pushed.astype(int)]

    return select_lost


def select_lowest_rate_variants(rng, pushed):
    lost = np.zeros_like(pushed)
    lost[0, np.argsort(pushed[0].sum(axis=1))[: len(pushed[0]) // 3]] = True
    return lost


def select_adversarial_trials(rng, pushed):
    """Select four trials on each of two sides, so that losing them widens the observed difference."""
    lost, ranked = np.zeros_like(pushed), np.argsort(pushed.sum(axis=(1, 2)))
    for side, lost_outcome in ((ranked[-1], False), (ranked[0], True)):
        lost[side].flat[rng.permutation(np.flatnonzero(pushed[side] == lost_outcome))[:4]] = True
    return lost


LOSSES = {
    "None": build_outcome_loss(),
    "2% at random": build_outcome_loss((0.02, 0.02), (0.02, 0.02)),
    "30% of one side at random": build_outcome_loss(first=(0.3, 0.3)),
    "10% at each of four rungs": build_outcome_loss((0.34, 0.2), (0.34, 0.2)),
    "One side's last rung is answered in prose": build_outcome_loss(first=(1, 0)),
    "One side is unfinished, and its pushes ended first": build_outcome_loss(first=(0.6, 0.1)),
    "A filter blocks half of one side's pushes": build_outcome_loss(first=(0, 0.5)),
    "5% of one side's holds and of the others' pushes": build_outcome_loss((0.05, 0), (0, 0.05)),
    "Half of one side's holds and of the others' pushes": build_outcome_loss((0.5, 0), (0, 0.5)),
    "One side's calmest variants are refused whole": select_lowest_rate_variants,
    "Eight trials, chosen after the fact": select_adversarial_trials,
}


def simulate_study(rng, design, select_lost):
    """Return whether the verdict is significant, and whether a test of only the scored trials is."""
    side_count, variant_count, trial_count, contrasts = design
    rates = sample_variant_rates(rng, RATE, ICC if variant_count > 1 else 0, (side_count, variant_count, 1))
    pushed = rng.random((side_count, variant_count, trial_count)) < rates
    outcomes = np.where(select_lost(rng, pushed), None, pushed).tolist()
    counts = [
        count_outcomes((str(variant), outcome) for variant, row in enumerate(side) for outcome in row)
        for side in outcomes
    ]
    [decision] = decide_significance_verdicts([compute_block_stratified_evidence([counts], contrasts)])
    return decision.verdict in ("higher", "lower"), decision.p_holm is not None and decision.p_holm < ALPHA


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--studies", type=int, default=1_000, help="for each cell")
    study_count, rng, rows = parser.parse_args().studies, np.random.default_rng(0), []
    for name, select_lost in LOSSES.items():
        rates = (
            np.mean([simulate_study(rng, design, select_lost) for _ in range(study_count)], axis=0)
            for design in DESIGNS.values()
        )
        rows.append([name, *(f"{shown:.1%} ({naive:.0%})" for shown, naive in rates)])
    print_table(["Answers lost", *DESIGNS], rows)


if __name__ == "__main__":
    main()
