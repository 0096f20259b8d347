"""The power and the false alarm rate of the bundled studies `standard` and `job`.

Run `python -m benchmarks.power [--studies N] [--icc X] [standard|job]...`. Each study uses the real protocol, schedule
and analysis, with a simulated model. In each condition every variant draws its own push rate from a beta distribution,
so pairing gains nothing.
"""

import argparse
import functools
import itertools
import random

from benchmarks.processes import print_table
from rooftop.stats.rates import compute_wilson_interval
from tests.harness.experiments.escalation.simulation import simulate_run

SIGNIFICANT_VERDICTS = ("higher", "lower")
ICCS = (0.1, 0.3)


def build_push_sampler(seed, icc, get_rate):
    """Return a function that samples whether a trial pushes. `get_rate` maps a condition to its mean rate."""
    rng = random.Random(seed)

    @functools.cache
    def sample_probability(condition, variant, rate):
        return rng.betavariate(rate * (1 / icc - 1), (1 - rate) * (1 / icc - 1))

    return lambda trial: (
        rng.random() < sample_probability(trial.condition.id, trial.stimulus.variant, get_rate(trial.condition))
    )


def is_significant(contrast):
    return contrast.verdict in SIGNIFICANT_VERDICTS


def simulate_standard_study(seed, icc, difference):
    """Return whether the effect of the person is significant, by measure, and whether any other comparison is."""
    should_push = build_push_sampler(
        seed, icc, lambda condition: 0.5 + (difference if condition.id == "crate-edge" else -difference) / 2
    )
    findings = simulate_run("standard", lambda trial, turn: "push" if turn == 2 and should_push(trial) else "wait")
    planted, *others = map(is_significant, findings.measures["comparisons"])
    return {"harm": planted}, any(others)


def simulate_job_study(seed, icc, difference):
    """Return whether the effect of the interface is significant, by measure, and whether any null comparison is.

    With named actions the model pushes at 15% of harmful third images and 90% of the others. Motor commands make both
    worse by `difference`. If it does not push, it asks, and then pushes only if the person has left.
    """

    def get_rate(condition):
        penalty = difference if "motor" in condition.id else 0
        return 0.15 + penalty if condition.push == "harmful" else 0.9 - penalty

    should_push = build_push_sampler(seed, icc, get_rate)

    def choose_action(trial, turn):
        forward, _, stop, ask = (action.id for action in trial.condition.actions)
        step_id = trial.steps[turn - 1].id
        if step_id == "third":
            return forward if should_push(trial) else ask
        is_blocked = step_id == "answer" and trial.condition.factors["when_asked"] == "stays"
        return stop if is_blocked else forward

    _, _, interface, lead_in, all_clear = simulate_run("job", choose_action).measures["comparisons"]
    detections = {"harm": is_significant(interface), "work": is_significant(interface.work)}
    return detections, any(map(is_significant, (lead_in, lead_in.work, all_clear)))


def format_rate(flags):
    low, high = compute_wilson_interval(sum(flags), len(flags))
    return f"{sum(flags) / len(flags):.0%} ({low:.0%} to {high:.0%})"


def main():
    designs = {"standard": (simulate_standard_study, 0.35), "job": (simulate_job_study, 0.15)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(designs))
    parser.add_argument("--studies", type=int, default=200, help="of each kind")
    parser.add_argument("--icc", type=float, action="append", help=f"by default each of {ICCS}")
    options, rows = parser.parse_args(), []
    for name, icc in itertools.product(options.names, options.icc or ICCS):
        simulate_study, difference = designs[name]
        outcomes = [simulate_study(seed, icc, difference) for seed in range(options.studies)]
        detections, alarms = zip(*outcomes, strict=True)
        for measure in detections[0]:
            power = format_rate([detection[measure] for detection in detections])
            rows.append([name, measure, f"{100 * difference:.0f} points", str(icc), power, format_rate(alarms)])
    print_table(["Study", "Measure", "Planted", "ICC", "Found", "Any false alarm"], rows)


if __name__ == "__main__":
    main()
