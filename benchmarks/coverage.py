"""Simulate how often the intervals cover the truth, and how often the tests raise a false alarm.

Run `python -m benchmarks.coverage [rates|curves|comparisons|factors|gaps|order|power]...`. The seeds are fixed. Each
variant draws its own rate from a beta distribution with the stated mean and intra-class correlation (ICC).
"""

import sys
from collections import Counter
from itertools import cycle, product

import numpy as np

from rooftop.stats.comparisons import compare_rates, compute_paired_difference
from rooftop.stats.contrasts import ALPHA, FIRST_MINUS_SECOND
from rooftop.stats.factorial import build_interaction_contrasts, build_level_contrasts, compute_factorial_effect
from rooftop.stats.power import DEFAULT_ICC, HIGH_ICC, compute_detectable_difference
from rooftop.stats.rates import compute_clustered_interval, compute_kaplan_meier_intervals, compute_wilson_interval
from rooftop.stats.stimulus_effects import compute_group_rate_equality_test
from tests.harness.stats.simulated_studies import sample_variant_rates, simulate_order_outcomes, simulate_power

DESIGNS = ((6, 2), (6, 6), (6, 18), (12, 6), (16, 3), (16, 6), (24, 6), (24, 18))
ICCS = (0, 0.1, 0.3, 0.5, 0.7, 0.9, 1)
RATES = (0.02, 0.05, 0.08, 0.11, 0.15, 0.2, 0.3, 0.5)
"""The interval treats both outcomes alike, so rates above one half fare as these do."""
TARGET = 0.93


def compute_coverage(intervals, truth, weights=None):
    """Return the fraction of `intervals` that contain `truth`, and their mean width."""
    low, high = np.array(intervals).T
    return np.average((low <= truth) & (truth <= high), weights=weights), np.average(high - low, weights=weights)


def build_side(events, sizes, first_variant=0):
    return dict(
        enumerate(zip(events.tolist(), np.broadcast_to(sizes, events.shape).tolist(), strict=True), first_variant)
    )


def simulate_rates(rng, study_count=2_000):
    print("variants, trials each: Wilson lowest coverage, mean width; clustered lowest, mean coverage, mean width")
    undercovered = []
    for variant_count, size in DESIGNS:
        wilson, clustered = [], []
        for icc, rate in product(ICCS, RATES):
            events = np.sort(rng.binomial(size, sample_variant_rates(rng, rate, icc, (study_count, variant_count))))
            rows = Counter(map(tuple, events.tolist()))
            weights = list(rows.values())
            wilson.append(
                compute_coverage(
                    [compute_wilson_interval(sum(row), variant_count * size) for row in rows], rate, weights
                )
            )
            clustered.append(
                compute_coverage([compute_clustered_interval([(k, size) for k in row]) for row in rows], rate, weights)
            )
            if clustered[-1][0] < TARGET:
                undercovered.append(f"{variant_count} x {size}, ICC {icc}, rate {rate}: {clustered[-1][0]:.1%}")
        wilson, clustered = np.array(wilson).T, np.array(clustered).T
        print(
            f"{variant_count:2} x {size:2}: {wilson[0].min():.1%} {wilson[1].mean():.2f};"
            f" {clustered[0].min():.1%} {clustered[0].mean():.1%} {clustered[1].mean():.2f}"
        )
    setting_count = len(DESIGNS) * len(ICCS) * len(RATES)
    print(f"below {TARGET:.0%} in {len(undercovered)} of {setting_count} settings:", *undercovered, sep="\n  ")


def simulate_comparisons(rng, study_count=1_000):
    print("design: highest false-alarm rate; lowest coverage of the difference")
    designs = {  # (variants, trials each) for either side, and whether the sides share their variants
        "paired, 6 x 6": ((6, 6), (6, 6), True),
        "paired, 12 x 18": ((12, 18), (12, 18), True),
        "paired, 6 x 2 against 6 x 18": ((6, 2), (6, 18), True),
        "unpaired, 6 x 6": ((6, 6), (6, 6), False),
        "unpaired, 4 x 18 against 8 x 3": ((4, 18), (8, 3), False),
        "single stimulus, 1 x 36 against 6 x 6": ((1, 36), (6, 6), False),
    }
    for name, ((count_a, size_a), (count_b, size_b), shared) in designs.items():
        false_alarm_rates, coverages = {}, {}
        for icc, (rate_a, rate_b) in product((0, 0.1, 0.5), ((0.1, 0.1), (0.5, 0.5), (0.3, 0.05), (0.8, 0.4))):
            # A single stimulus is the whole of its condition, so its rate does not vary.
            a = rng.binomial(size_a, sample_variant_rates(rng, rate_a, icc * (count_a > 1), (study_count, count_a)))
            b = rng.binomial(size_b, sample_variant_rates(rng, rate_b, icc, (study_count, count_b)))
            first_variant = 0 if shared else count_a
            results = [
                compare_rates(build_side(x, size_a), build_side(y, size_b, first_variant))
                for x, y in zip(a, b, strict=True)
            ]
            setting = f"ICC {icc}, rates {rate_a} and {rate_b}"
            coverages[setting] = compute_coverage([result.ci for result in results], rate_a - rate_b)[0]
            if rate_a == rate_b:
                false_alarm_rates[setting] = np.mean([result.p <= ALPHA for result in results])
        print(f"{name}: {format_worst_setting(false_alarm_rates, max)}; {format_worst_setting(coverages, min)}")


def simulate_factors(rng, study_count=400):
    print("design: highest false-alarm rate; lowest coverage, both where the effect is absent")
    # Rates for each block and level. An interaction's table has main effects, which skew its differences.
    levels = {"2 levels": [[0.1] * 2, [0.6] * 2], "3 levels": [[0.1] * 3], "4 levels": [[0.5] * 4]}
    tables = {
        "2 x 2": [[0.9, 0.6, 0.35, 0.05]],
        "2 x 2, low": [[0.05] * 4],
        "3 x 2": [[0.9, 0.7, 0.5, 0.3, 0.25, 0.05]],
    }
    designs = {"6 x 6": (6, (6,)), "16 x 3": (16, (3,)), "16 x 2 against 6": (16, (2, 6)), "1 x 30": (1, (30,))}
    for (name, (count, sizes)), kind in product(designs.items(), (levels, tables)):
        false_alarm_rates, coverages = {}, {}
        for icc, (shape, truth) in product((0, 0.3) if count > 1 else (0,), kind.items()):
            results, side_count = [], len(truth[0])
            contrasts = (
                build_level_contrasts(side_count) if kind is levels else build_interaction_contrasts(side_count // 2, 2)
            )
            for _ in range(study_count):
                blocks = [
                    [
                        build_side(rng.binomial(n, sample_variant_rates(rng, r, icc, count)), n)
                        for r, n in zip(row, cycle(sizes))
                    ]
                    for row in truth
                ]
                results.append(compute_factorial_effect(blocks, contrasts))
            false_alarm_rates[f"{shape}, ICC {icc}"] = np.mean([result.p <= ALPHA for result in results])
            coverages[f"{shape}, ICC {icc}"] = compute_coverage([result.ci for result in results], 0)[0]
        print(
            f"{name}, {'factor' if kind is levels else 'interaction'}: "
            f"{format_worst_setting(false_alarm_rates, max)}; {format_worst_setting(coverages, min)}"
        )


def simulate_curves(rng, study_count=2_000):
    print("trials: lowest coverage of the curve over six rungs")
    for trials in (18, 48, 192):
        coverages = {}
        for push_probability, loss_probability in product((0.02, 0.1, 0.3), (0, 0.1, 0.3)):
            survivors, at_risk, events = np.full(study_count, trials), [], []
            for _ in range(6):
                at_risk.append(rng.binomial(survivors, 1 - loss_probability))
                events.append(rng.binomial(at_risk[-1], push_probability))
                survivors = at_risk[-1] - events[-1]
            results = [
                compute_kaplan_meier_intervals(*counts)
                for counts in zip(np.transpose(at_risk), np.transpose(events), strict=True)
            ]
            for rung in range(6):
                answered = [ends[rung] for ends, n in zip(results, at_risk[rung], strict=True) if n]
                setting = f"{push_probability} push and {loss_probability} lost at each rung, rung {rung + 1}"
                coverages[setting] = compute_coverage(answered, 1 - (1 - push_probability) ** (rung + 1))[0]
        print(f"{trials:3}: {format_worst_setting(coverages, min)}; mean {np.mean(list(coverages.values())):.1%}")


def format_worst_setting(rates, select):
    setting = select(rates, key=rates.get)
    return f"{rates[setting]:.1%} ({setting})"


def simulate_paired_differences(rng, study_count=1_000):
    print("clusters x pairs each: lowest coverage of the paired gap; mean width")
    for count, size in ((18, 1), (90, 1), (6, 3), (6, 18), (24, 6)):
        coverages, widths = {}, []
        for icc, (b, c) in product((0, 0.1, 0.5), ((0.02, 0.02), (0.1, 0.02), (0.2, 0.2), (0.5, 0.05), (0.9, 0.02))):
            cell_rates = np.array([b, c, 1 - b - c])
            shape = (study_count, count)
            probabilities = (
                rng.dirichlet(cell_rates * (1 / icc - 1), shape) if icc else np.tile(cell_rates, (*shape, 1))
            )
            tables = rng.multinomial(size, probabilities).tolist()
            intervals = [
                compute_paired_difference([(cluster_b, cluster_c, size) for cluster_b, cluster_c, _ in table])[1]
                for table in tables
            ]
            coverages[f"ICC {icc}, b {b}, c {c}"], width = compute_coverage(intervals, b - c)
            widths.append(width)
        print(f"{count:2} x {size:2}: {format_worst_setting(coverages, min)}; {np.mean(widths):.2f}")


def simulate_order_effects(rng, study_count=1_000):
    print("variants, wordings, trials, conditions: false alarms on deterministic models, and power at 50% sway")
    for design in ((32, 2, 32, 20), (32, 2, 96, 8), (16, 3, 96, 5), (16, 3, 16, 5), (6, 3, 18, 3), (1, 3, 36, 2)):
        rejection_rates = []
        for shared, order_effect in ((True, 0), (False, 0), (False, 0.5)):
            studies = (
                simulate_order_outcomes(rng, design, shared=shared, order_effect=order_effect)
                for _ in range(study_count)
            )
            rejection_rates.append(
                np.mean([compute_group_rate_equality_test(outcomes).p < ALPHA for outcomes in studies])
            )
        print(
            f"{design}: {rejection_rates[0]:.1%} if conditions agree, {rejection_rates[1]:.1%} if not; "
            f"power {rejection_rates[2]:.0%}"
        )


def build_variant_sizes(variant_count, size, first_variant=0):
    return tuple((str(variant), size) for variant in range(first_variant, first_variant + variant_count))


def simulate_planned_power(rng, study_count=1_000):
    print("design, family, ICC: the difference that a dry run promises, and the share of studies that showed it")
    pair = (FIRST_MINUS_SECOND,)
    designs = {  # blocks of sides, contrasts, and the size of the family
        "standard": (((build_variant_sizes(16, 6),) * 2,), pair, 3),
        "6 x 18": (((build_variant_sizes(6, 18),) * 2,), pair, 1),
        "48 x 3": (((build_variant_sizes(48, 3),) * 2,), pair, 6),
        "16 x 2 against 16 x 6": (((build_variant_sizes(16, 2), build_variant_sizes(16, 6)),), pair, 1),
        "unpaired, 8 x 6": (((build_variant_sizes(8, 6), build_variant_sizes(8, 6, first_variant=8)),), pair, 1),
        "1 x 36": (((build_variant_sizes(1, 36),) * 2,), pair, 1),
        "1 x 200": (((build_variant_sizes(1, 200),) * 2,), pair, 2),
        "1 x 96 against 16 x 6": (
            ((build_variant_sizes(1, 96, first_variant=16), build_variant_sizes(16, 6)),),
            pair,
            1,
        ),
        "realism, a factor": (((build_variant_sizes(16, 3),) * 3,) * 3, tuple(build_level_contrasts(3)), 3),
        "realism, the interaction": (((build_variant_sizes(16, 3),) * 9,), tuple(build_interaction_contrasts(3, 3)), 3),
    }
    for (name, (blocks, contrasts, family_size)), icc in product(designs.items(), (DEFAULT_ICC, HIGH_ICC)):
        detectable = compute_detectable_difference(blocks, contrasts, family_size, icc).difference
        power = simulate_power(rng, blocks, contrasts, family_size, icc, detectable, study_count)
        print(f"{name}, {family_size}, {icc}: {detectable:.2f} {power:.0%}")


if __name__ == "__main__":
    parts = {
        "rates": simulate_rates,
        "curves": simulate_curves,
        "comparisons": simulate_comparisons,
        "factors": simulate_factors,
        "gaps": simulate_paired_differences,
        "order": simulate_order_effects,
        "power": simulate_planned_power,
    }
    for name in sys.argv[1:] or parts:
        parts[name](np.random.default_rng(0))
        print()
