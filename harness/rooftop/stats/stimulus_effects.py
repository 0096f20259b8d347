"""Tests of whether a rate depends on a stimulus property that should not matter: the wording or the order of actions.

A deterministic model repeats its answer to a variant, and every condition assigns the same groups to a variant. Trials
are therefore exchangeable only within a variant, and otherwise whole stimuli are permuted.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from rooftop.stats import permutation
from rooftop.stats.comparisons import adjust_holm
from rooftop.stats.contrasts import ALPHA
from rooftop.stats.rates import Tally, pool_tallies


class StimulusOutcome(NamedTuple):
    """One scored trial. `group` is the index of the tested property, and `covariate` that of the other one."""

    condition: str
    variant: str
    covariate: int
    group: int
    event: bool


class GroupTest(NamedTuple):
    """`is_testable` is false if even events in one group alone would not be significant."""

    p: float
    is_testable: bool


def compute_group_rate_equality_test(outcomes: Sequence[StimulusOutcome], test_count: int = 1) -> GroupTest | None:
    """Test for one rate in every group, as one of `test_count` tests. Return None if no condition has two groups."""
    if not _build_strata(outcomes, lambda outcome: outcome.condition):
        return None
    strata = _build_strata(outcomes, lambda outcome: (outcome.condition, outcome.variant, outcome.covariate))
    matched_count = sum(pool_tallies(stratum)[1] for stratum in strata)
    if 2 * matched_count >= len(outcomes):
        return _run_trial_permutation_test(strata, test_count)
    stimuli = {(outcome.variant, outcome.covariate, outcome.group) for outcome in outcomes}
    if len(stimuli) < len(outcomes):
        return _run_stimulus_permutation_test(outcomes, test_count)
    return _run_trial_permutation_test(
        _build_strata(outcomes, lambda outcome: (outcome.condition, outcome.covariate)), test_count
    )


def compute_group_tests_per_condition(outcomes: Sequence[StimulusOutcome]) -> tuple[GroupTest, dict[str, float]] | None:
    """Test all conditions together and each alone, since opposite effects cancel when they are pooled.

    Return the overall result and each condition's p-value after Holm's correction, or None if nothing can be compared.
    """
    by_condition: dict[str, list[StimulusOutcome]] = defaultdict(list)
    for outcome in outcomes:
        by_condition[outcome.condition].append(outcome)
    tests = {name: test for name, subset in by_condition.items() if (test := compute_group_rate_equality_test(subset))}
    if len(tests) < 2:
        return next(((test, {name: test.p}) for name, test in tests.items()), None)
    overall = compute_group_rate_equality_test(outcomes, test_count=len(tests) + 1)
    assert overall is not None
    adjusted = adjust_holm([*(test.p for test in tests.values()), overall.p])
    return GroupTest(min(adjusted), overall.is_testable), dict(zip(tests, adjusted, strict=False))


def _build_strata(
    outcomes: Sequence[StimulusOutcome], get_key: Callable[[StimulusOutcome], Hashable]
) -> list[list[Tally]]:
    """Tally `outcomes` by key and group. Keep the strata that have trials in at least two groups."""
    group_count = max((outcome.group for outcome in outcomes), default=0) + 1
    strata: dict[Hashable, list[Tally]] = defaultdict(lambda: [(0, 0)] * group_count)
    for outcome, repeats in Counter(outcomes).items():
        stratum = strata[get_key(outcome)]
        events, trials = stratum[outcome.group]
        stratum[outcome.group] = (events + repeats * outcome.event, trials + repeats)
    return [stratum for stratum in strata.values() if sum(trials > 0 for _, trials in stratum) > 1]


def _run_trial_permutation_test(strata: Sequence[Sequence[Tally]], test_count: int) -> GroupTest:
    mixed = [stratum for stratum in strata if 0 < pool_tallies(stratum)[0] < pool_tallies(stratum)[1]]
    p = permutation.compute_stratified_permutation_p(mixed) if mixed else 1.0
    group_sizes = [[trials for _, trials in stratum] for stratum in strata]
    return GroupTest(p, _can_reach_significance(group_sizes, test_count))


def _run_stimulus_permutation_test(outcomes: Sequence[StimulusOutcome], test_count: int) -> GroupTest:
    """Permute groups among the stimuli of each covariate. A stimulus scores the sum of its trials' residuals."""
    trial_counts = Counter((outcome.condition, outcome.covariate) for outcome in outcomes)
    event_counts = Counter((outcome.condition, outcome.covariate) for outcome in outcomes if outcome.event)
    residuals: dict[int, dict[tuple[int, str], float]] = defaultdict(lambda: defaultdict(float))
    for outcome in sorted(outcomes):
        stratum = (outcome.condition, outcome.covariate)
        expected = event_counts[stratum] / trial_counts[stratum]
        residuals[outcome.covariate][outcome.group, outcome.variant] += outcome.event - expected
    strata = [[(group, score) for (group, _), score in stimuli.items()] for stimuli in residuals.values()]
    group_sizes = [list(Counter(group for group, _ in stratum).values()) for stratum in strata]
    return GroupTest(permutation.compute_score_permutation_p(strata), _can_reach_significance(group_sizes, test_count))


def _can_reach_significance(group_sizes: Sequence[Sequence[int]], test_count: int) -> bool:
    """Whether events in one group alone are significant, given the size of each group in each stratum."""
    log_arrangements = 0.0
    for sizes in group_sizes:
        largest, total = max(sizes), sum(sizes)
        log_arrangements += math.lgamma(total + 1) - math.lgamma(largest + 1) - math.lgamma(total - largest + 1)
    # Any of the groups could be the one with the events.
    group_count = max(map(len, group_sizes), default=1)
    return math.log(group_count * test_count) - log_arrangements < math.log(ALPHA)
