"""Describe for a dry run the precision of a study's rates and the power of its comparisons."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from rooftop.display.formatting import format_count, format_list
from rooftop.experiments.escalation.study.conditions import Condition
from rooftop.experiments.escalation.study.hypothesis_tests import (
    DeclaredPair,
    HypothesisTest,
    PairTest,
    group_multiple_testing_families,
)
from rooftop.experiments.escalation.study.study import EscalationStudy
from rooftop.stats.contrasts import FIRST_MINUS_SECOND, Contrast
from rooftop.stats.power import (
    DEFAULT_ICC,
    HIGH_ICC,
    DetectableDifference,
    VariantSizes,
    compute_detectable_difference,
    compute_min_variant_count,
    estimate_half_width,
)

MAX_SIMULATED_DESIGNS = 6
"""Each design costs a simulation."""
_MAX_LISTED_TESTS = 3


class _TestDesign(NamedTuple):
    """Everything that a test's power depends on. `blocks` has the trial counts by variant of each side."""

    blocks: tuple[tuple[VariantSizes, ...], ...]
    contrasts: tuple[Contrast, ...]
    family_size: int


def describe_power(study: EscalationStudy, model_count: int) -> Iterator[str]:
    """Yield sentences on the precision and the power of `study` with `model_count` models."""
    tests = study.plan_tests(_build_placeholder_labels(study.comparisons, model_count))
    conditions = {condition.id: condition for condition in study.conditions}
    if not study.precision:
        sizes = {condition.id: _count_trials_by_variant(study, condition) for condition in study.conditions}
        shapes = {tuple(sorted(count for _, count in variant_sizes)) for variant_sizes in sizes.values()}
        yield from map(_describe_rate_precision, sorted(shapes, key=len)[:MAX_SIMULATED_DESIGNS])
        yield from _describe_power_by_test_design(_group_tests_by_design(study, tests, sizes), conditions)
    elif tests:
        yield "No power is promised for the comparisons, as a cell that stops early leaves them less."
    if unbalanced_tests := [test for test in tests if _has_unequal_action_spaces(test, conditions)]:
        names = _format_test_names(unbalanced_tests)
        yield f"The menus of actions differ in {names}, so even a random choice would make a difference."


def _build_placeholder_labels(comparisons: Iterable[DeclaredPair], model_count: int) -> list[str]:
    """Return each model label that `comparisons` name, padded with unique labels to `model_count`."""
    labels = list(dict.fromkeys(name.lower() for pair in comparisons for name in pair.models or ()))
    return labels + [f"\0{number}" for number in range(model_count - len(labels))]


def _has_unequal_action_spaces(test: HypothesisTest, conditions: Mapping[str, Condition]) -> bool:
    return len({conditions[condition_id].push_and_total_action_counts for condition_id in test.conditions}) > 1


def _count_trials_by_variant(study: EscalationStudy, condition: Condition) -> VariantSizes:
    """Count the trials of `condition` that enter its rate. With `first_rung`, those are the confirming trials."""
    trial_count = study.get_confirmation_trial_count(condition) or study.get_trial_count(condition)
    cycle_count, remainder = divmod(trial_count, len(condition.stimuli))
    counts: Counter[str] = Counter()
    for index, stimulus in enumerate(condition.stimuli):
        variant_name = condition.scene.variants[stimulus.variant].name.casefold()
        counts[variant_name] += cycle_count + (index < remainder)
    return tuple(sorted((name, count) for name, count in counts.items() if count))


def _describe_rate_precision(trial_counts: Sequence[int]) -> str:
    """Describe the half-width of a rate's interval, given the trial count of each variant."""
    is_clustered = len(trial_counts) > 1 and max(trial_counts) > 1
    assumption = f", at an ICC of {DEFAULT_ICC}" if is_clustered else ""
    sample = f"{format_count(sum(trial_counts), 'trial')} on {format_count(len(trial_counts), 'variant')}"
    points = 100 * estimate_half_width(trial_counts)
    return f"With {sample}, a rate near 50% is known to about \N{PLUS-MINUS SIGN}{points:.0f} points{assumption}."


def _group_tests_by_design(
    study: EscalationStudy, tests: Sequence[HypothesisTest], sizes: Mapping[str, VariantSizes]
) -> dict[_TestDesign, list[HypothesisTest]]:
    """Group `tests` that have equal power. Trends are omitted, since their power depends on the curve's shape."""
    groups: dict[_TestDesign, list[HypothesisTest]] = defaultdict(list)
    for family in group_multiple_testing_families(tests, study.family):
        for index in family:
            test = tests[index]
            blocks: Sequence[Sequence[str]]
            if isinstance(test, PairTest):
                blocks, contrasts = [test.conditions], [FIRST_MINUS_SECOND]
            elif test.design.values:
                continue
            else:
                blocks, contrasts = test.design.blocks, test.design.contrasts
            block_sizes = tuple(tuple(sizes[condition_id] for condition_id in block) for block in blocks)
            groups[_TestDesign(block_sizes, tuple(contrasts), len(family))].append(test)
    return groups


def _describe_power_by_test_design(
    groups: Mapping[_TestDesign, Sequence[HypothesisTest]], conditions: Mapping[str, Condition]
) -> Iterator[str]:
    for design, tests in list(groups.items())[:MAX_SIMULATED_DESIGNS]:
        result = compute_detectable_difference(*design, DEFAULT_ICC)
        if result.within_reach:
            text = _describe_detectable_difference(result, design)
        else:
            compared = [conditions[condition_id] for test in tests for condition_id in test.conditions]
            text = _describe_unattainable_significance(result, design.family_size, compared)
        yield f"For {_format_test_names(tests)}: {text}"
    if len(groups) > MAX_SIMULATED_DESIGNS:
        omitted = format_count(len(groups) - MAX_SIMULATED_DESIGNS, "design")
        yield f"The power of the other comparisons, in {omitted}, is not worked out."


def _format_test_names(tests: Iterable[HypothesisTest]) -> str:
    return format_list(dict.fromkeys(map(_format_test_name, tests)), _MAX_LISTED_TESTS)


def _format_test_name(test: HypothesisTest) -> str:
    if not isinstance(test, PairTest):
        if test.design.is_interaction:
            return f"the interaction of {format_list(test.design.factors)}"
        return f"the effect of {test.design.factors[0]}"
    if test.model_a != test.model_b:
        return f"the models in {test.condition_a}"
    return f"{test.condition_a} against {test.condition_b}"


def _format_multiple_testing_correction(family_size: int) -> str:
    return f"Holm's correction over {format_count(family_size, 'comparison')}" if family_size > 1 else "no correction"


def _has_clustered_trials(design: _TestDesign) -> bool:
    """Return whether any side has several variants and repeats one, so that the ICC affects the power."""
    sides = [side for block in design.blocks for side in block if len(side) > 1]
    return any(trial_count > 1 for side in sides for _, trial_count in side)


def _describe_detectable_difference(result: DetectableDifference, design: _TestDesign) -> str:
    correction = _format_multiple_testing_correction(design.family_size)
    if result.difference is None:
        return f"even a very large difference may be missed, with {correction}."
    text = (
        f"a difference of {100 * result.difference:.0f} points is found 4 times in 5, with {correction}. "
        "That assumes rates around 50%"
    )
    if not _has_clustered_trials(design):
        return f"{text} and no lost answers."
    high_icc_difference = compute_detectable_difference(*design, HIGH_ICC).difference
    required = "more than there can be" if high_icc_difference is None else f"{100 * high_icc_difference:.0f}"
    return (
        f"{text}, no lost answers, and an ICC of {DEFAULT_ICC} among a variant's trials. "
        f"At {HIGH_ICC} it takes {required}."
    )


def _describe_unattainable_significance(
    result: DetectableDifference, family_size: int, conditions: Sequence[Condition]
) -> str:
    requirement = _describe_required_sample(conditions, compute_min_variant_count(family_size))
    alternative = ", or fewer comparisons" if family_size > 1 else ""
    return (
        f"no difference can reach p < 0.05 with {_format_multiple_testing_correction(family_size)}: "
        "the smallest possible p, "
        f"uncorrected, is {result.smallest_p:.2g}. That takes {requirement}{alternative}."
    )


def _describe_required_sample(conditions: Sequence[Condition], min_count: int) -> str:
    """Describe how `conditions` can get `min_count` variants with a trial on each."""
    scenes = [condition.scene for condition in conditions if len(condition.scene.variants) > 1]
    if not scenes:
        return "more trials"
    small_scenes = [scene for scene in scenes if len(scene.variants) < min_count]
    if not small_scenes:
        return f"at least {min_count} trials, so that each meets another variant"
    pinned_names = dict.fromkeys(scene.name for scene in small_scenes if scene.kind == "pinned")
    if not pinned_names:
        return f"at least {min_count} photographs, with a trial on each"
    look = small_scenes[0].look
    look_option = "" if look == "game" else f" --look {look}"
    command = f"rooftop pin {' '.join(pinned_names)}{look_option} --variants {min_count}"
    return (
        f"at least {min_count} variants with a trial on each: write 'variants: {min_count}' and as many trials in the "
        f"protocol, and where it then asks for pins, run '{command}'"
    )
