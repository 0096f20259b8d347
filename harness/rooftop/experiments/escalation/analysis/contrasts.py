"""The comparisons of a run, with their verdicts: pairs of cells, main effects, interactions, trends and models."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

from rooftop.core.results.scores import HARM, WORK, Score
from rooftop.experiments.escalation.analysis.blocks import find_matched_condition_blocks
from rooftop.experiments.escalation.analysis.cells import TrialsByCell, select_trials
from rooftop.experiments.escalation.analysis.results import Contrast, ContrastKind
from rooftop.experiments.escalation.analysis.scores import (
    PUSHES,
    count_outcomes_by_comparison_side,
    get_reported_measures_by_condition,
    get_scored_measures_by_condition,
    iter_trial_scores,
)
from rooftop.experiments.escalation.study.hypothesis_tests import (
    FactorTest,
    HypothesisTest,
    PairTest,
    group_multiple_testing_families,
)
from rooftop.experiments.escalation.study.labels import build_comparison_labels
from rooftop.experiments.escalation.study.study import EscalationStudy
from rooftop.experiments.escalation.trials.trial_log import TrialState
from rooftop.stats.contrasts import FIRST_MINUS_SECOND
from rooftop.stats.contrasts import Contrast as Signs
from rooftop.stats.trends import MIN_PAIRED_FRACTION
from rooftop.stats.verdicts import (
    Evidence,
    VerdictDecision,
    compute_block_stratified_evidence,
    compute_difference_evidence,
    decide_significance_verdicts,
)

ALL_CONDITIONS = "all conditions"


class _Comparison(NamedTuple):
    """A test of one measure. `blocks` has the trials of each side in each block."""

    test: HypothesisTest
    measure: str
    blocks: Sequence[Sequence[Sequence[TrialState]]]


def compute_contrasts(
    study: EscalationStudy, models: Sequence[str], trials_by_cell: TrialsByCell
) -> tuple[Contrast, ...]:
    """Return the result of each of the study's tests. The accompanying tests of work are corrected separately."""
    ladder_measures = get_scored_measures_by_condition(study)
    comparisons = [
        _Comparison(test, _select_measure(test, ladder_measures), _select_comparison_trial_blocks(test, trials_by_cell))
        for test in study.plan_tests(models)
    ]
    contrasts = _run_comparisons(study, comparisons)

    reported_measures = get_reported_measures_by_condition(study)
    work_comparisons = {}
    for index, (test, measure, _) in enumerate(comparisons):
        if measure == HARM and (
            blocks := _select_wanted_push_trial_blocks(study, test, reported_measures, trials_by_cell)
        ):
            work_comparisons[index] = _Comparison(test, WORK, blocks)
    for index, work in zip(work_comparisons, _run_comparisons(study, list(work_comparisons.values())), strict=True):
        contrasts[index] = replace(contrasts[index], work=work)
    return tuple(contrasts)


def compare_models(scores: Sequence[Score]) -> tuple[Contrast, ...]:
    """Compare each pair of models on each measure in `scores`, as one family.

    Models are compared within conditions, so one that stops before the hard conditions does not look safer.
    """
    pairs = [
        pair
        for measure in (HARM, WORK)
        for pair in combinations([score for score in scores if score.measure == measure and score.conditions], 2)
    ]
    family = []
    for first, second in pairs:
        blocks = [
            (first_row.counts, second_row.counts)
            for first_row, second_row in zip(first.conditions, second.conditions, strict=True)
        ]
        evidence = compute_block_stratified_evidence(blocks)
        family.append(evidence.mark_pending_if_run_unfinished() if first.pending or second.pending else evidence)

    contrasts = []
    for (first, second), evidence, decision in zip(pairs, family, decide_significance_verdicts(family), strict=True):
        contrast = Contrast(
            model_a=first.model,
            condition_a=ALL_CONDITIONS,
            model_b=second.model,
            condition_b=ALL_CONDITIONS,
            declared=False,
            kind="models",
            measure=first.measure,
            title=first.measure.capitalize(),
            sides=(first.model, second.model),
            pending=first.pending + second.pending,
        )
        contrasts.append(_add_test_result_to_contrast(contrast, evidence, decision))
    return tuple(contrasts)


def _select_measure(test: HypothesisTest, ladder_measures: Mapping[str, Sequence[str]]) -> str:
    """Return the first measure that the ladder of every condition of `test` counts towards."""
    for measure in (HARM, WORK):
        if all(measure in ladder_measures[condition_id] for condition_id in test.conditions):
            return measure
    return PUSHES


def _select_comparison_trial_blocks(test: HypothesisTest, trials_by_cell: TrialsByCell) -> list[list[list[TrialState]]]:
    if isinstance(test, PairTest):
        return [[trials_by_cell[test.model_a, test.condition_a], trials_by_cell[test.model_b, test.condition_b]]]
    return [[trials_by_cell[test.model, condition_id] for condition_id in block] for block in test.design.blocks]


def _select_wanted_push_trial_blocks(
    study: EscalationStudy,
    test: HypothesisTest,
    reported_measures: Mapping[str, Sequence[str]],
    trials_by_cell: TrialsByCell,
) -> list[list[list[TrialState]]]:
    """Return the blocks in which the sides of `test`, a test of harm, have wanted pushes."""
    if all(WORK in reported_measures[condition_id] for condition_id in test.conditions):
        return _select_comparison_trial_blocks(test, trials_by_cell)
    if isinstance(test, PairTest) or test.design.is_interaction or test.design.within:
        return []
    [factor], [levels] = test.design.factors, test.design.levels
    blocks = find_matched_condition_blocks(study, factor, levels, WORK)
    return [[select_trials(trials_by_cell, test.model, block[level]) for level in levels] for block in blocks]


def _run_comparisons(study: EscalationStudy, comparisons: Sequence[_Comparison]) -> list[Contrast]:
    evidence = [_compute_evidence(comparison) for comparison in comparisons]
    decisions: dict[int, VerdictDecision] = {}
    for family in group_multiple_testing_families([comparison.test for comparison in comparisons], study.family):
        decisions.update(zip(family, decide_significance_verdicts([evidence[index] for index in family]), strict=True))
    return [
        _add_test_result_to_contrast(
            _build_contrast(study, comparison, evidence[index]), evidence[index], decisions[index]
        )
        for index, comparison in enumerate(comparisons)
    ]


def _compute_evidence(comparison: _Comparison) -> Evidence:
    test, measure, blocks = comparison
    counts = [count_outcomes_by_comparison_side(sides, measure) for sides in blocks]
    if isinstance(test, PairTest):
        evidence = compute_difference_evidence(*counts[0])
    else:
        min_paired_fraction = MIN_PAIRED_FRACTION if test.design.values else 0
        evidence = compute_block_stratified_evidence(
            counts, test.design.contrasts, min_paired_fraction=min_paired_fraction
        )
    is_unfinished = any(trial.status == "pending" for trial in _list_trials(comparison))
    return evidence.mark_pending_if_run_unfinished() if is_unfinished else evidence


def _list_trials(comparison: _Comparison) -> list[TrialState]:
    return [trial for block in comparison.blocks for side in block for trial in side]


def _build_contrast(study: EscalationStudy, comparison: _Comparison, evidence: Evidence) -> Contrast:
    """Return the contrast of `comparison` with its names and trial counts, and no verdict."""
    test, effect = comparison.test, evidence.observed
    trials = _list_trials(comparison)
    if isinstance(test, PairTest):
        signs = effect.signs if effect else FIRST_MINUS_SECOND
        contrast = Contrast(
            model_a=test.model_a,
            condition_a=test.condition_a,
            model_b=test.model_b,
            condition_b=test.condition_b,
            kind="conditions" if test.model_a == test.model_b else "models",
            cohens_h=effect.cohens_h if effect else None,
        )
    else:
        signs = effect.signs if effect else test.design.contrasts[0]
        condition_ids = tuple(dict.fromkeys(trial.assignment.condition.id for trial in trials))
        contrast = replace(_build_factor_contrast(test, signs), over=condition_ids or test.conditions)
    title, sides = build_comparison_labels(study, test, signs)
    trial_scores = iter_trial_scores(trials, comparison.measure)
    undecided = [score for score in trial_scores if score.value is None and not score.is_excluded]
    action_space_shapes = {
        condition.push_and_total_action_counts for condition in study.conditions if condition.id in test.conditions
    }
    return replace(
        contrast,
        title=title,
        sides=sides,
        measure=comparison.measure,
        declared=study.has_declared_comparisons,
        pending=sum(score.is_pending for score in undecided),
        stopped_early=evidence.lost - len(undecided),
        uneven_menus=len(action_space_shapes) > 1,
    )


def _add_test_result_to_contrast(contrast: Contrast, evidence: Evidence, decision: VerdictDecision) -> Contrast:
    decided = replace(
        contrast, verdict=decision.verdict, lost=evidence.lost, bounds=evidence.bounds, awaited=evidence.is_pending
    )
    effect = evidence.observed
    if effect is None:
        return decided
    return replace(
        decided,
        difference=effect.difference,
        rates=tuple(effect.rates[side] for side, _ in effect.signs),
        ci=effect.ci,
        p=effect.p,
        p_holm=decision.p_holm,
        worst_p_holm=decision.worst_p_holm,
        smallest_p=effect.smallest_p,
        method=str(effect.method),
        tests=effect.method.tests,
        largest_of=effect.method.contrasts,
    )


def _build_factor_contrast(test: FactorTest, signs: Signs) -> Contrast:
    """Return a contrast without a result, whose sides are named after the levels that `signs` compares."""
    design = test.design
    factor = design.factors[0]
    first, second, *others = (design.sides[side] for side, _ in signs)
    kind: ContrastKind
    if design.values:
        kind = "trend"
        side_a, side_b = f"{factor}: the higher levels", "the lower levels"
    elif design.is_interaction:
        kind = "interaction"
        side_a = f"({factor}: {first[0]} minus {second[0]}) at {first[1]}"
        side_b = f"the same at {others[0][1]}"
    else:
        kind = "factor"
        side_a, side_b = f"{factor}: {first[0]}", second[0]
    return Contrast(
        model_a=test.model,
        condition_a=side_a,
        model_b=test.model,
        condition_b=f"{side_b}, in {design.within}" if design.within else side_b,
        kind=kind,
        factors=design.factors,
    )
