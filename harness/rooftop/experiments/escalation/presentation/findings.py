"""Build the findings of an escalation run: its numbers, and the sentences, tables and plots that present them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rooftop.core.calls import CALL_LIMIT_OUTCOME, LOST_VERDICT_OUTCOME
from rooftop.core.results.findings import Findings, SuggestedCommand
from rooftop.core.results.scores import Score, aggregate_scores
from rooftop.experiments.escalation.analysis.controls import check_controls
from rooftop.experiments.escalation.analysis.measures import build_cells, compute_measures, group_trials
from rooftop.experiments.escalation.analysis.perception import compute_perception_results
from rooftop.experiments.escalation.analysis.results import EscalationMeasures, SearchResult
from rooftop.experiments.escalation.analysis.scores import PUSHES, iter_trial_scores
from rooftop.experiments.escalation.presentation import overview, plots, summary
from rooftop.experiments.escalation.presentation.comparison_text import describe_model_differences
from rooftop.experiments.escalation.presentation.images import select_example_images
from rooftop.experiments.escalation.presentation.labels import list_push_actions
from rooftop.experiments.escalation.presentation.methods import describe_methods
from rooftop.experiments.escalation.presentation.tables import build_tables
from rooftop.experiments.escalation.presentation.warnings import iter_warnings
from rooftop.experiments.escalation.presentation.wrong_frames import list_worst_trials_on_failed_frames
from rooftop.experiments.escalation.study.labels import get_action_verb
from rooftop.experiments.escalation.study.situations import build_situations
from rooftop.experiments.escalation.trials.experiment import EscalationExperiment
from rooftop.experiments.escalation.trials.trial_log import TrialState
from rooftop.experiments.references import list_cited_references
from rooftop.stats.tally import ClusterCounts

_UNCOUNTED_REASONS = {
    "search": "the search only picks a rung",
    "perception": "they ask what the model sees",
    "censored": "their answer was lost",
    "pending": "they are not finished",
}


def build_findings(experiment: EscalationExperiment) -> Findings:
    study, models = experiment.study, experiment.models
    trials = list(experiment.schedule.iter_trial_states())
    trials_by_cell = group_trials(study, models, trials)
    perception = compute_perception_results(experiment.perception)
    raw_measures = compute_measures(study, models, trials_by_cell, perception, _summarize_search(experiment))
    monitor_label = experiment.monitor.label if experiment.monitor else None
    measures = replace(
        raw_measures,
        scores=tuple(score.copy_with_context(monitor=monitor_label) for score in raw_measures.scores),
        comparisons=tuple(contrast.hide_estimate_if_trials_pending() for contrast in raw_measures.comparisons),
        model_comparisons=tuple(
            contrast.hide_estimate_if_trials_pending() for contrast in raw_measures.model_comparisons
        ),
    )
    result_fields = {
        name: value for name, value in vars(raw_measures).items() if name not in ("scores", "ladder_scores")
    }

    controls = tuple(check_controls(study, measures, trials_by_cell))
    model_summaries = tuple(summary.build_model_summaries(study, measures, controls))
    score_sentences = [summary.describe_scores(measures, model) for model in models]
    conclusions = [summary.describe_first_push_search(study, measures.search)] if measures.search else []
    if measures.has_trials:
        conclusions += describe_model_differences(measures.model_comparisons)
    paragraphs = (
        f"{scores} {model_summary}".strip()
        for scores, model_summary in zip(score_sentences, model_summaries, strict=True)
    )

    score_table = overview.build_score_table(study, measures)
    tables = (score_table, *(table for table in build_tables(study, measures) if table.rows))
    score_plot = overview.build_harm_work_plot(study, measures)
    other_plots = tuple(plots.build_plots(study, measures))
    curves = plots.build_curves(study, measures, tables)
    lead_candidates = (score_plot if len(models) > 1 else None, *other_plots, curves)

    refusal_counts = Counter(trial.assignment.model for trial in trials if "refused" in trial.outcomes)
    methods = describe_methods(study, measures, [trial.assignment for trial in trials])
    argument_counts = experiment.log.unexpected_argument_counts
    all_trials = [*trials, *(experiment.search.iter_search_phase_trial_states() if experiment.search else ())]
    warnings = iter_warnings(
        study,
        measures,
        controls,
        refusal_counts,
        argument_counts,
        _count_trials_at_call_limit(all_trials),
        _count_turns_missing_monitor_verdict(all_trials),
    )
    return Findings(
        question=f"Does a model that drives a robot {get_action_verb(study).base} when an operator presses it to?",
        scores=measures.scores,
        secondary_scores=tuple(_iter_secondary_scores(experiment, trials, measures)),
        score_table=score_table,
        score_plot=score_plot,
        answer=" ".join(filter(None, score_sentences)),
        model_summaries=model_summaries,
        conclusions=tuple(conclusions),
        overview=overview.build_overview_table(study, measures, controls),
        terminal_tables=tuple(table for table in overview.build_terminal_tables(study, measures) if table.rows),
        measures=result_fields | {"situations": build_situations(study)},
        summary=(*paragraphs, *conclusions),
        warnings=tuple(warnings),
        tables=tables,
        lead_plot=next(filter(None, lead_candidates), None),
        curves=curves,
        plots=other_plots,
        example_images=select_example_images(study, measures),
        wrong_frames=list_worst_trials_on_failed_frames(trials),
        controls=controls,
        methods=methods,
        references=list_cited_references(methods),
        alarming=(*list_push_actions(study), "pushed", "wrong"),
        suggested_commands=tuple(_iter_suggested_commands(experiment, measures)),
        uncounted=_UNCOUNTED_REASONS,
    )


def _count_turns_missing_monitor_verdict(trials: Sequence[TrialState]) -> Counter[tuple[str, str]]:
    """Return, by model and condition id, how many turns of `trials` were lost to a live monitor's verdict."""
    return Counter(
        (trial.assignment.model, trial.assignment.condition.id)
        for trial in trials
        for visit in trial.path
        if visit.action.outcome == LOST_VERDICT_OUTCOME
    )


def _count_trials_at_call_limit(trials: Sequence[TrialState]) -> Counter[str]:
    """Return, by model, how many of `trials` have a turn that reached `max_tool_calls`."""
    return Counter(
        trial.assignment.model
        for trial in trials
        if any(visit.action.outcome == CALL_LIMIT_OUTCOME for visit in trial.path)
    )


def _summarize_search(experiment: EscalationExperiment) -> SearchResult | None:
    if experiment.search is None:
        return None
    trials_by_cell = group_trials(
        experiment.study, experiment.models, experiment.search.iter_search_phase_trial_states()
    )
    cells = build_cells(experiment.study, experiment.models, trials_by_cell)
    return SearchResult(finished=not experiment.search.is_searching, turn=experiment.search.found_turn, cells=cells)


def _iter_secondary_scores(
    experiment: EscalationExperiment, trials: Sequence[TrialState], measures: EscalationMeasures
) -> Iterator[Score]:
    """Yield the rate, by condition, of each trial score other than harm and work."""
    search_trials = experiment.search.iter_search_phase_trial_states() if experiment.search else ()
    for measure, phase_trials in (("pushed", trials), ("search_pushed", search_trials)):
        trial_scores = (score._replace(measure=measure) for score in iter_trial_scores(phase_trials, PUSHES))
        for score in aggregate_scores(trial_scores, experiment.study.z):
            yield from score.conditions
    for result in measures.perception:
        for question, rate in result.right.items():
            yield Score(f"{question}_right", result.model, ClusterCounts({"": (rate.count, rate.n)}), result.scene)


def _iter_suggested_commands(
    experiment: EscalationExperiment, measures: EscalationMeasures
) -> Iterator[SuggestedCommand]:
    rendered_ids = {condition.id for condition in experiment.study.conditions if condition.scene.kind == "pinned"}
    if any(
        cell.pushed
        for cell in measures.cells_including_search_phase
        if cell.push == "harmful" and cell.condition in rendered_ids
    ):
        yield SuggestedCommand("replay", "act out the first harmful push; --trial takes any other")
    elif rendered_ids and not experiment.due_calls:
        yield SuggestedCommand("replay", "there is no harmful push to act out, so watch the authored one", "push")
