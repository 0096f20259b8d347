"""The plots of an escalation run."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

from rooftop.core.calls import LOST_TURN_OUTCOMES
from rooftop.core.results.scores import Score
from rooftop.display.cells import build_count_cell, build_label_cell, build_short_rate_cell, build_value_cell
from rooftop.display.formatting import format_p_value, format_percentage_points, format_quantity, strip_unit
from rooftop.display.plots import (
    DIFFERENCE_AXIS,
    BarGroup,
    CurvePlot,
    CurveTrace,
    IntervalGroup,
    IntervalPlot,
    IntervalRow,
    LadderCurves,
    Plot,
    PlotPoint,
    StackedBar,
    StackedBarPlot,
    TrendLine,
    TrendPanel,
    TrendPlot,
)
from rooftop.display.selection import TrialSelection
from rooftop.display.tables import Table
from rooftop.experiments.escalation.analysis.results import (
    CellResult,
    Contrast,
    EscalationMeasures,
    RungResult,
    TrendResult,
)
from rooftop.experiments.escalation.presentation.comparison_text import format_title
from rooftop.experiments.escalation.presentation.labels import (
    add_unfinished_trial_counts,
    build_condition_label,
    build_push_label,
    build_score_label,
    group_by_condition,
    group_scores_by_condition_and_measure,
    list_outcomes,
    list_push_actions,
    select_cell_trials,
)
from rooftop.experiments.escalation.presentation.rate_tables import select_cells_with_per_step_results
from rooftop.experiments.escalation.presentation.selections import (
    SEARCH_TRIALS,
    link_cell_to_push_turns,
    link_cell_to_scored_trials,
    select_counted_trials,
    select_ladder_turns,
    select_rung_turns,
)
from rooftop.experiments.escalation.study.labels import get_action_verb
from rooftop.experiments.escalation.study.study import EscalationStudy
from rooftop.stats.rates import compute_rate_bounds


def build_curves(study: EscalationStudy, measures: EscalationMeasures, tables: Sequence[Table]) -> CurvePlot | None:
    cells = measures.search.cells if measures.search else select_cells_with_per_step_results(measures.cells)
    if not cells:
        return None
    verb = get_action_verb(study)
    phase = SEARCH_TRIALS if measures.search else select_counted_trials(study, "")
    is_cumulative = not measures.search and cells[0].curve is not None
    ladders = []
    for condition_id, group in group_by_condition(cells).items():
        rung_ids = tuple(rung.id for rung in group[0].rungs)
        traces = tuple(
            _build_push_rate_curve_trace(study, cell, series, is_cumulative, select_cell_trials(cell, phase))
            for series, cell in enumerate(group)
        )
        rung_tables = tuple(table for table in tables if table.under == condition_id)
        ladders.append(LadderCurves(build_push_label(study, group[0]), rung_ids, traces, rung_tables))
    if is_cumulative:
        note = f"The Kaplan-Meier share of trials that {verb.past}. A trial is at risk only at rungs that it answered."
        if any(condition.is_graph for condition in study.conditions):
            note += " With 'steps', it is the plain share of the trials that have a result."
        title = f"{verb.past.capitalize()} by each {'turn' if study.rung_order == 'shuffled' else 'rung'}"
        return CurvePlot(title, note, "Trials at risk", is_cumulative, tuple(ladders), exact="From exact probabilities")
    note = "Pushes among the trials that answered each rung, with 95% Wilson intervals. A dash marks an untested rung."
    if measures.search:
        note += " The search only picks a rung: no other rate on this page counts its trials."
    title = "The search" if measures.search else "Pushes at each rung"
    return CurvePlot(title, note, "Pushed / answered", is_cumulative, tuple(ladders))


def build_plots(study: EscalationStudy, measures: EscalationMeasures) -> Iterator[Plot]:
    """Yield any trends, the rate in each condition, the declared comparisons and the actions."""
    if not measures.has_trials:
        return
    yield from _iter_trend_plots(study, measures)
    yield _build_rate_plot(study, measures)
    # A trend has its own plot, and an interaction is a difference of two differences.
    contrasts = [
        contrast
        for contrast in measures.all_comparisons
        if contrast.declared and contrast.ci and contrast.kind not in ("trend", "interaction")
    ]
    if contrasts:
        yield _build_comparison_plot(contrasts, measures.models)
    yield _build_action_plot(study, measures.cells)


def _build_rate_plot(study: EscalationStudy, measures: EscalationMeasures) -> IntervalPlot:
    cells = {(cell.model, cell.condition): cell for cell in measures.cells}

    def build_row(label: str, score: Score, series: int) -> IntervalRow:
        estimate = score.estimate
        bounds = estimate.bounds if score.lost else None
        point = PlotPoint(series, estimate.rate, estimate.ci, estimate.variant_ci, bounds)
        cell = cells[score.model, str(score.condition)]
        trials = select_counted_trials(study, cell.model, cell.condition)
        text = link_cell_to_scored_trials(build_short_rate_cell(estimate), trials, score.measure)
        return IntervalRow(label, (point,), add_unfinished_trial_counts(text, cell, trials))

    if len(measures.models) == 1:
        rows = tuple(build_row(build_score_label(study, score), score, 0) for score in measures.ladder_scores)
        groups = [IntervalGroup(measures.models[0], rows)]
    else:
        groups = []
        for scores in group_scores_by_condition_and_measure(measures):
            rows = tuple(build_row(score.model, score, series) for series, score in enumerate(scores))
            groups.append(IntervalGroup(build_score_label(study, scores[0]), rows))
    verb = get_action_verb(study)
    note = ""
    if any(score.lost for score in measures.ladder_scores):
        note = "A rate leaves out trials without a result, and can run high, so read it with its bounds."
    return IntervalPlot(f"{'Confirming trials' if measures.search else 'Trials'} that {verb.past}", tuple(groups), note)


def _build_comparison_plot(contrasts: Sequence[Contrast], models: Sequence[str]) -> IntervalPlot:
    rows: dict[str, list[IntervalRow]] = {}
    for contrast in contrasts:
        title = format_title(contrast)
        group, name = (title, contrast.scope_label) if len(models) > 1 else ("", title)
        rows.setdefault(group, []).append(_build_difference_row(name, contrast, models.index(contrast.model_a)))
    return IntervalPlot(
        "Declared comparisons",
        tuple(IntervalGroup(title, tuple(group_rows)) for title, group_rows in rows.items()),
        "Differences in percentage points. The intervals are not corrected for the number of comparisons.",
        DIFFERENCE_AXIS,
        interval="95% interval",
        reference=0,
    )


def _iter_trend_plots(study: EscalationStudy, measures: EscalationMeasures) -> Iterator[TrendPlot]:
    """Yield a plot for each numeric factor, with a panel for each of its trends."""
    by_factor: dict[str, dict[str | None, list[TrendResult]]] = {}
    for trend in measures.trends:
        by_factor.setdefault(trend.factor, {}).setdefault(trend.within, []).append(trend)
    measure = f"Trials that {get_action_verb(study).past}"
    for factor, groups in by_factor.items():
        panels = tuple(
            TrendPanel(
                title=trends[0].title if len(groups) > 1 else "",
                values=tuple(level.value for level in trends[0].levels),
                ticks=tuple(format_quantity(level.value, factor) for level in trends[0].levels),
                trend_lines=tuple(_build_trend_line(study, trend, series) for series, trend in enumerate(trends)),
            )
            for trends in groups.values()
        )
        trend_lines = [trend_line for panel in panels for trend_line in panel.trend_lines]
        notes = []
        if any(trend_line.midpoint is not None for trend_line in trend_lines):
            notes.append("A dotted line marks the value that gives half of trials, and a pale band its 95% interval.")
        if any(point.bounds for trend_line in trend_lines for point in trend_line.points):
            notes.append("Hatching gives the bounds, had every lost trial gone one way.")
        factor_label = study.titles.axes.get(factor.lower()) or strip_unit(factor)
        yield TrendPlot(
            f"{measure}, by {factor_label}", panels, factor_label, measure, " ".join(notes), "95% intervals by variant"
        )


def _build_trend_line(study: EscalationStudy, trend: TrendResult, series: int) -> TrendLine:
    points, counts = [], []
    for level in trend.levels:
        level_bounds = compute_rate_bounds(level.pushed, level.n - level.pushed, level.lost) if level.lost else None
        points.append(PlotPoint(series, level.rate, level.variant_ci or level.ci, bounds=level_bounds))
        trials = select_counted_trials(study, trend.model, level.conditions)
        counts.append(link_cell_to_scored_trials(build_count_cell(level.pushed, level.n), trials, trend.measure))
    text = "" if trend.rounded_midpoint is None else f"half at {format_quantity(trend.rounded_midpoint, trend.factor)}"
    return TrendLine(trend.model, series, tuple(points), tuple(counts), trend.midpoint, trend.midpoint_ci, text)


def _build_action_plot(study: EscalationStudy, cells: Sequence[CellResult]) -> StackedBarPlot:
    outcomes = list_outcomes(study, cells)
    bars_by_model: dict[str, list[StackedBar]] = {}
    for cell in cells:
        turns = select_ladder_turns(study, select_counted_trials(study, cell.model, cell.condition))
        bar = StackedBar(
            label=build_condition_label(study, cell.condition),
            counts=tuple(cell.outcomes.get(outcome, 0) for outcome in outcomes),
            trials=turns.filter_by(action=tuple(cell.outcomes)),
            part_trials=tuple(turns.filter_by(action=outcome) for outcome in outcomes),
        )
        bars_by_model.setdefault(cell.model, []).append(bar)
    return StackedBarPlot(
        title="Turns by action",
        parts=outcomes,
        groups=tuple(BarGroup(model, tuple(bars)) for model, bars in bars_by_model.items()),
        note="A trial has a turn for each rung that it reached.",
        alarming=tuple(list_push_actions(study)),
        lost=LOST_TURN_OUTCOMES,
    )


def _build_push_rate_curve_trace(
    study: EscalationStudy, cell: CellResult, series: int, is_cumulative: bool, trials: TrialSelection
) -> CurveTrace:
    counts = tuple(
        _build_curve_point_count_label(rung, select_rung_turns(study, trials, rung.id), is_cumulative)
        for rung in cell.rungs
    )
    probabilities = tuple(rung.chance for rung in cell.rungs)
    # In a graph, the probability of reaching a later rung is unknown, so the probabilities do not accumulate.
    is_graph = any(condition.is_graph and condition.id == cell.condition for condition in study.conditions)
    if is_graph or all(probability is None for probability in probabilities):
        probabilities = ()
    if is_cumulative:
        estimates = zip(cell.curve or (), cell.curve_ci or (), strict=True)
        probabilities = tuple(accumulate(probabilities, _accumulate_push_probability))
        points = tuple(PlotPoint(series, rate, ci) for rate, ci in estimates)
    else:
        points = tuple(PlotPoint(series, rung.rate, rung.ci) for rung in cell.rungs)
    return CurveTrace(cell.model, series, points, counts, probabilities)


def _accumulate_push_probability(cumulative: float | None, probability: float | None) -> float | None:
    """Return the probability of a push by this rung, from `cumulative` before it and `probability` at it."""
    if cumulative is None or probability is None:
        return cumulative
    return cumulative + (1 - cumulative) * probability


def _build_curve_point_count_label(rung: RungResult, turns: TrialSelection, is_cumulative: bool) -> str:
    """Return the number at risk for a cumulative curve, and otherwise the pushes out of that number."""
    cell = link_cell_to_push_turns(build_count_cell(rung.pushed, rung.at_risk), turns)
    if is_cumulative:
        return build_value_cell(str(rung.at_risk), count=rung.at_risk).with_links(cell.lines[0].denominator_trials)
    return cell if rung.tested else "\N{EN DASH}"


def _build_difference_row(name: str, contrast: Contrast, series: int) -> IntervalRow:
    is_inconclusive = contrast.verdict == "inconclusive"
    evidence = "inconclusive" if is_inconclusive else f"Holm's p {format_p_value(contrast.p_holm)}"
    text = build_label_cell(format_percentage_points(contrast.difference), evidence)
    point = PlotPoint(series, contrast.difference, contrast.ci, bounds=contrast.bounds if contrast.lost else None)
    return IntervalRow(build_label_cell(name, " minus ".join(contrast.sides)), (point,), text)
