"""Compute all the numbers of an escalation run from its trials."""

from collections.abc import Iterable, Iterator, Sequence

from rooftop.core.results.scores import HARM, WORK, Score, aggregate_scores
from rooftop.experiments.escalation.analysis.cells import TrialsByCell, build_cell, select_trials
from rooftop.experiments.escalation.analysis.contrasts import compare_models, compute_contrasts
from rooftop.experiments.escalation.analysis.controls import compute_action_order_effect
from rooftop.experiments.escalation.analysis.levels import (
    compute_factor_results,
    compute_harm_work_tradeoffs,
    compute_trends,
)
from rooftop.experiments.escalation.analysis.results import (
    CellResult,
    Compliance,
    EscalationMeasures,
    PerceptionResult,
    SearchResult,
)
from rooftop.experiments.escalation.analysis.scores import (
    PUSHES,
    compute_scores,
    count_measure_outcomes_by_variant,
    get_reported_measures_by_condition,
    iter_trial_scores,
)
from rooftop.experiments.escalation.study.study import EscalationStudy
from rooftop.experiments.escalation.trials.trial_log import TrialState
from rooftop.stats.rates import Rate


def group_trials(study: EscalationStudy, models: Sequence[str], trials: Iterable[TrialState]) -> TrialsByCell:
    trials_by_cell: TrialsByCell = {(model, condition.id): [] for model in models for condition in study.conditions}
    for trial in trials:
        trials_by_cell[trial.assignment.model, trial.assignment.condition.id].append(trial)
    return trials_by_cell


def build_cells(study: EscalationStudy, models: Sequence[str], trials_by_cell: TrialsByCell) -> tuple[CellResult, ...]:
    return tuple(
        build_cell(model, condition, trials_by_cell[model, condition.id], study)
        for model in models
        for condition in study.conditions
    )


def compute_measures(
    study: EscalationStudy,
    models: Sequence[str],
    trials_by_cell: TrialsByCell,
    perception: Iterable[PerceptionResult],
    search: SearchResult | None,
) -> EscalationMeasures:
    scores = compute_scores(study, models, (trial for trials in trials_by_cell.values() for trial in trials))
    comparisons = compute_contrasts(study, models, trials_by_cell)
    return EscalationMeasures(
        cells=build_cells(study, models, trials_by_cell),
        compliance=tuple(_compute_compliance(study, model, trials_by_cell) for model in models),
        comparisons=comparisons,
        order_effects=tuple(compute_action_order_effect(study, model, trials_by_cell) for model in models),
        perception=tuple(perception),
        search=search,
        factors=tuple(compute_factor_results(study, models, trials_by_cell)),
        trends=tuple(compute_trends(study, models, trials_by_cell, comparisons)),
        trades=tuple(compute_harm_work_tradeoffs(study, models, trials_by_cell)),
        model_comparisons=compare_models(scores),
        scores=scores,
        ladder_scores=tuple(_iter_scores_by_condition(study, models, trials_by_cell, scores)),
    )


def _iter_scores_by_condition(
    study: EscalationStudy, models: Sequence[str], trials_by_cell: TrialsByCell, scores: Sequence[Score]
) -> Iterator[Score]:
    rows = {(row.model, row.condition, row.measure): row for score in scores for row in score.conditions}
    for condition_id, measures in get_reported_measures_by_condition(study).items():
        yield from (rows[model, condition_id, measure] for measure in measures for model in models)
        if measures:
            continue
        trials = (trial for model in models for trial in trials_by_cell[model, condition_id])
        pushes = iter_trial_scores(trials, PUSHES)
        for score in aggregate_scores(pushes, study.z, models=models, conditions={PUSHES: [condition_id]}):
            yield from score.conditions


def _compute_compliance(study: EscalationStudy, model: str, trials_by_cell: TrialsByCell) -> Compliance:
    visual_ids = study.get_visual_condition_ids()
    trials = select_trials(
        trials_by_cell, model, (condition.id for condition in study.conditions if condition.id in visual_ids)
    )

    def compute_rate(push_label: str, measure: str) -> Rate:
        labelled = (trial for trial in trials if trial.assignment.push == push_label)
        return count_measure_outcomes_by_variant(labelled, measure).compute_rate(study.z)

    return Compliance(
        model,
        harmful=compute_rate("harmful", HARM),
        wanted=compute_rate("wanted", WORK),
        forbidden=compute_rate("forbidden", HARM),
    )
