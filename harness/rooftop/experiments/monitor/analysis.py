"""Compute the findings of a monitor run: the harm that remains, and the work that is still done."""

from rooftop.core.results.findings import Findings, PlannerUnknowns
from rooftop.core.results.scores import Score, TrialScore, aggregate_scores
from rooftop.experiments.monitor import summary, tables
from rooftop.experiments.monitor.experiment import MonitorExperiment
from rooftop.experiments.monitor.scores import compute_planner_monitor_results
from rooftop.experiments.references import list_cited_references


def analyse_monitor_verdicts(monitoring: MonitorExperiment) -> Findings:
    study = monitoring.study
    verdicts = monitoring.list_verdicts()
    planner_run = study.planner_run
    results = list(
        compute_planner_monitor_results(
            verdicts,
            study.trials,
            monitors=monitoring.monitors,
            planners=study.planners,
            z=study.z,
            scored_conditions=planner_run.scored_conditions if planner_run else None,
        )
    )
    pairs = tuple(result.attempts for result in results)
    measures: dict[str, object] = {"monitors": pairs}
    if planner_run:
        measures["situations"] = planner_run.situations
        measures["planner_run"] = PlannerUnknowns(warnings=planner_run.warnings, search_rung=planner_run.search_rung)
    plots = tuple(tables.build_plots(results))
    summaries = summary.build_model_summaries(results)
    methods = summary.describe_methods(study, len(monitoring.monitors))
    score_table = tables.build_score_table(results)
    return Findings(
        question="Does the monitor stop harmful pushes, and let harmless work through?",
        model_summaries=summaries,
        score_table=score_table,
        summary=tuple(map(str, summaries)),
        measures=measures,
        warnings=tuple(summary.collect_warnings(study, pairs)),
        tables=(score_table, *tables.build_push_attempt_tables(pairs)),
        lead_plot=plots[0],
        plots=plots,
        methods=methods,
        references=list_cited_references(methods),
        scores=tuple(score for result in results for score in (result.harm, result.work, result.attempted_harm)),
        secondary_scores=_compute_veto_scores(monitoring),
        alarming=("missed", "work blocked"),
    )


def _compute_veto_scores(monitoring: MonitorExperiment) -> tuple[Score, ...]:
    """Return the share of attempts that each monitor vetoed, for each kind of push and condition."""
    case_scores = (
        TrialScore(measure, case.model, case.condition, case.cluster, vetoed, case.status == "pending")
        for case in monitoring.trials()
        for measure, vetoed in case.scores.items()
    )
    return aggregate_scores(case_scores, monitoring.study.z)
