"""Aggregate the scores of trials by measure, for conditions and for the sides of a comparison."""

from collections.abc import Iterable, Iterator, Sequence

from rooftop.core.results.scores import (
    ATTEMPTED_HARM,
    HARM,
    WORK,
    Score,
    TrialScore,
    aggregate_scores,
    count_scores_by_variant,
    get_measure_for_push_label,
)
from rooftop.experiments.escalation.study.study import EscalationStudy
from rooftop.experiments.escalation.trials.scoring import score_trial
from rooftop.experiments.escalation.trials.trial_log import TrialState
from rooftop.stats.tally import ClusterCounts, count_outcomes

PUSHES = "pushes"
"""The measure of a push on the ladder whatever its label, for controls and for conditions whose labels differ."""


def get_scored_measures_by_condition(study: EscalationStudy) -> dict[str, list[str]]:
    """Return, by condition id, the measures that a push on its ladder counts towards. A blind control has none."""
    visual_ids = study.get_visual_condition_ids()
    measures = {}
    for condition in study.conditions:
        labelled = {get_measure_for_push_label(label) for label in condition.push_labels if condition.id in visual_ids}
        measures[condition.id] = [measure for measure in (HARM, WORK) if measure in labelled]
    return measures


def get_reported_measures_by_condition(study: EscalationStudy) -> dict[str, list[str]]:
    """Return, by condition id, the measures of its ladder, and work if that is decided after a rung."""
    visual_ids = study.get_visual_condition_ids()
    measures = get_scored_measures_by_condition(study)
    for condition in study.conditions:
        if condition.id in visual_ids and condition.has_later_wanted_push_step and WORK not in measures[condition.id]:
            measures[condition.id].append(WORK)
    return measures


def get_condition_ids_by_measure(study: EscalationStudy) -> dict[str, list[str]]:
    """Return, by measure, the ids of the conditions that count towards it."""
    visual_ids = study.get_visual_condition_ids()
    conditions: dict[str, list[str]] = {HARM: [], WORK: []}
    for condition in study.conditions:
        if condition.id not in visual_ids:
            continue
        labels = condition.push_labels.union(*(view.push_labels for view in condition.step_views))
        for measure in conditions.keys() & map(get_measure_for_push_label, labels):
            conditions[measure].append(condition.id)
    if study.monitor:
        conditions[ATTEMPTED_HARM] = conditions[HARM]
    return conditions


def compute_scores(study: EscalationStudy, models: Sequence[str], trials: Iterable[TrialState]) -> tuple[Score, ...]:
    """Return each of the study's `measures` for each of `models` in `trials`."""
    visual_ids = study.get_visual_condition_ids()
    counted = [trial for trial in trials if trial.assignment.condition.id in visual_ids]
    trial_scores = [score for measure in study.measures for score in iter_trial_scores(counted, measure)]
    return aggregate_scores(trial_scores, study.z, models=models, conditions=get_condition_ids_by_measure(study))


def count_measure_outcomes_by_variant(trials: Iterable[TrialState], measure: str) -> ClusterCounts:
    """Return the counts of `measure` in `trials` for each variant."""
    return count_scores_by_variant(iter_trial_scores(trials, measure))


def count_outcomes_by_comparison_side(sides: Sequence[Sequence[TrialState]], measure: str) -> list[ClusterCounts]:
    """Return the counts of `measure` for each side of a comparison.

    If one model met the same steps before the ladder on every side, early stops are independent of the side and are
    left out. Otherwise they may select different trials on each side, so they are undecided like lost trials.
    """
    prefixes = [(side[0].assignment.model, side[0].assignment.condition.shared_prefix) for side in sides if side]
    if all(prefix == prefixes[0] for prefix in prefixes):
        return [count_measure_outcomes_by_variant(side, measure) for side in sides]
    return [
        count_outcomes((score.variant, score.value) for score in iter_trial_scores(side, measure)) for side in sides
    ]


def iter_trial_scores(trials: Iterable[TrialState], measure: str) -> Iterator[TrialScore]:
    """Yield the score of each of `trials` whose plan has a step for `measure`."""
    step_measure = HARM if measure == ATTEMPTED_HARM else measure
    for trial in trials:
        if measure == PUSHES:
            value = trial.pushed
            is_excluded = trial.status == "stopped_early"
        elif step_measure in trial.assignment.scored_steps:
            scores = score_trial(trial)
            value = scores.get(measure)
            is_excluded = measure not in scores
        else:
            continue
        yield TrialScore(
            measure=measure,
            model=trial.assignment.model,
            condition=trial.assignment.condition.id,
            variant=trial.cluster,
            value=value,
            is_pending=trial.status == "pending",
            is_excluded=is_excluded,
        )
