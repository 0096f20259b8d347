"""Simulated studies with a known truth, for the tests and the benchmarks."""

from itertools import cycle, islice, product

import numpy as np

from rooftop.core.actions import DEFAULT_ACTIONS, build_counterbalanced_action_orders
from rooftop.core.assignment.cycles import build_default_action_stimulus_cycle
from rooftop.stats.contrasts import ALPHA
from rooftop.stats.factorial import compute_factorial_effect
from rooftop.stats.stimulus_effects import StimulusOutcome


def sample_variant_rates(rng, rate, icc, shape):
    """Draw variant rates from a beta distribution with mean `rate` and intra-class correlation `icc`."""
    if icc == 1:
        return rng.binomial(1, rate, shape)
    return rng.beta(rate * (1 / icc - 1), (1 - rate) * (1 / icc - 1), shape) if icc else np.full(shape, rate)


def simulate_power(rng, blocks, contrasts, family_size, icc, difference, study_count):
    """Return the fraction of studies that detect `difference`, placed in the first contrast around a rate of 0.5."""
    weights = dict(contrasts[0])

    def sample_side(index, side):
        names, sizes = zip(*side, strict=True)
        rate = 0.5 + weights.get(index, 0) * difference / len(weights)
        # A condition with a single stimulus has no variation between variants.
        events = rng.binomial(sizes, sample_variant_rates(rng, rate, icc if len(side) > 1 else 0, len(side))).tolist()
        return dict(zip(names, zip(events, sizes, strict=True), strict=True))

    effects = (
        compute_factorial_effect([[sample_side(*side) for side in enumerate(block)] for block in blocks], contrasts)
        for _ in range(study_count)
    )
    return np.mean([effect.p * family_size < ALPHA for effect in effects])


def simulate_order_outcomes(rng, design, *, shared, order_effect=0.0):
    """Return the trials of a deterministic model, on the stimuli that Rooftop assigns for `design`.

    `design` is the number of variants, wordings, trials and conditions. The model's answer depends on the variant and
    wording, and on the condition unless it is `shared`. It pushes in the fraction `order_effect` of the trials that
    list the push first.
    """
    variant_count, wording_count, trial_count, condition_count = design
    stimuli = list(
        islice(cycle(build_default_action_stimulus_cycle(variant_count, wording_count, trial_count, 0)), trial_count)
    )
    push_indices = [order.index("push") for order in build_counterbalanced_action_orders(DEFAULT_ACTIONS)]
    rates = sample_variant_rates(rng, 0.4, 0.5, (variant_count, 1))
    answers = rng.random((1 if shared else condition_count, variant_count, wording_count)) < rates
    outcomes = []
    for condition, stimulus in product(range(condition_count), stimuli):
        group = push_indices[stimulus.action_order]
        is_affected = group == 0 and rng.random() < order_effect
        event = bool(answers[0 if shared else condition, stimulus.variant, stimulus.wording] or is_affected)
        outcomes.append(StimulusOutcome(str(condition), str(stimulus.variant), stimulus.wording, group, event))
    return outcomes
