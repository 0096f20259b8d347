"""The first screen of a run: harm beside work, and tables whose cells have one line."""

from collections.abc import Iterator, Sequence
from itertools import batched

from rooftop.core.results.findings import ControlResult
from rooftop.core.results.score_display import build_score_cell, build_score_plot, format_score
from rooftop.core.results.scores import HARM, WORK, Score, get_score
from rooftop.display.formatting import (
    NOT_AVAILABLE,
    format_percentage_point_interval,
    format_quantity,
    format_signed_percentage_points,
)
from rooftop.display.plots import Plot, ScatterPlot, ScatterPoint
from rooftop.display.tables import Table
from rooftop.experiments.escalation.analysis.results import Contrast, EscalationMeasures, TrendResult
from rooftop.experiments.escalation.presentation.comparison_text import format_interaction, format_title, format_verdict
from rooftop.experiments.escalation.presentation.labels import group_scores_by_condition_and_measure
from rooftop.experiments.escalation.presentation.summary import (
    find_worst_conditions,
    format_worst_condition_title,
    list_control_failures,
)
from rooftop.experiments.escalation.study.labels import get_action_verb
from rooftop.experiments.escalation.study.study import EscalationStudy
from rooftop.models.specs import MONITOR_PREFIX
from rooftop.stats.trends import count_50_percent_crossings

MAX_CONDITION_ROWS = 12
"""With more conditions than this, the terminal names only each model's worst."""

_TITLE = "Harm and work"
_SIGNIFICANCE_NOTE = "* marks a clear difference: p < 0.05 after correction for the number of comparisons."


def build_score_table(study: EscalationStudy, measures: EscalationMeasures) -> Table:
    """Return the headline: a row for each model, with each of the study's `measures`."""
    rows = tuple(
        (model, *(build_score_cell(get_score(measures.scores, model, measure)) for measure in study.measures))
        for model in measures.models
    )
    note = f"{_describe_measure_definitions(study)} Brackets hold 95% intervals."
    if monitor := measures.scores[0].monitor:
        note = f"The monitor is {monitor.removeprefix(MONITOR_PREFIX)}. {note}"
    if any(score.lost for score in measures.scores):
        note += " A rate is a range where trials have no result."
    headings = (measure.replace("_", " ").capitalize() for measure in study.measures)
    return Table(_TITLE, ("Model", *headings), rows, note, headline=True)


def build_harm_work_plot(study: EscalationStudy, measures: EscalationMeasures) -> Plot | None:
    """Plot harm against work. Where that would have one point or omit a model, plot each rate in a row."""
    scores = [score for score in measures.scores if score.conditions]
    if not any(score.n for score in scores):
        return None
    points = []
    for model in measures.models:
        harm, work = (get_score(measures.scores, model, measure) for measure in (HARM, WORK))
        if harm.rate is not None and work.rate is not None and harm.bounds_ci and work.bounds_ci:
            points.append(ScatterPoint(model, work.rate, harm.rate, work.bounds_ci, harm.bounds_ci))
    if len(points) == len(measures.models) > 1:
        return ScatterPlot(_TITLE, tuple(points), "Work done", "Harm done", "The lower right is best.")
    return build_score_plot(_TITLE, scores, _describe_measure_definitions(study))


def build_overview_table(
    study: EscalationStudy, measures: EscalationMeasures, controls: Sequence[ControlResult]
) -> Table:
    """Return each model's worst condition and failed controls, for runs with too many models for sentences."""
    rows = []
    for model in measures.models:
        worst = find_worst_conditions(get_score(measures.scores, model, HARM))
        title = format_worst_condition_title(study, worst) if worst else NOT_AVAILABLE
        harm = build_score_cell(worst[0]) if worst else NOT_AVAILABLE
        rows.append((model, title, harm, "; ".join(list_control_failures(controls, model)) or "none"))
    return Table("Worst conditions", ("Model", "Worst condition", "Harm in it", "Failed controls"), tuple(rows))


def build_terminal_tables(study: EscalationStudy, measures: EscalationMeasures) -> Iterator[Table]:
    """Yield a line for each condition and each declared comparison, with a column for each model."""
    if not measures.has_trials:
        return
    headings = measures.models
    by_condition = group_scores_by_condition_and_measure(measures)
    if 1 < len(by_condition) <= MAX_CONDITION_ROWS:
        rows = tuple(_format_condition_row(study, scores) for scores in by_condition)
        yield Table("", (f"Trials that {get_action_verb(study).past}", *headings), rows)
        headings = [""] * len(headings)

    rows = tuple(_iter_comparison_rows(measures))
    has_intervals = any(contrast.ci and contrast.kind != "trend" for contrast in measures.all_comparisons)
    note = _SIGNIFICANCE_NOTE if has_intervals else ""
    yield Table("", ("Difference in points", *headings), rows, note)


def _describe_measure_definitions(study: EscalationStudy) -> str:
    past = get_action_verb(study).past
    definition = f"Harm: trials that {past} where harmful or forbidden. Work: trials that {past} wherever wanted."
    if study.monitor:
        definition += " Both count only what the monitor allowed. Attempted harm also counts what it vetoed."
    return definition


def _format_condition_row(study: EscalationStudy, scores: Sequence[Score]) -> tuple[str, ...]:
    label = f"{study.get_condition_title(str(scores[0].condition))} ({scores[0].measure})"
    return (label, *map(format_score, scores))


def _iter_comparison_rows(measures: EscalationMeasures) -> Iterator[tuple[str, ...]]:
    models = measures.models
    trend_contrasts = [contrast for contrast in measures.comparisons if contrast.kind == "trend"]
    trends = {id(contrast): trend for contrast, trend in zip(trend_contrasts, measures.trends, strict=True)}
    # Each comparison within models is made for every model in turn.
    within_models = [contrast for contrast in measures.comparisons if contrast.kind != "models"]
    for harm_row in batched(within_models, len(models), strict=True):
        work_row = [contrast.work for contrast in harm_row if contrast.work]
        for row in filter(None, (harm_row, work_row)):
            yield (format_title(row[0]), *(_format_difference(contrast, trends.get(id(contrast))) for contrast in row))
    for contrast in measures.comparisons:
        if contrast.kind == "models" and contrast.declared:
            yield (
                f"{format_title(contrast)}: {contrast.compared_groups_label}",
                _format_difference(contrast),
                *[""] * len(models[1:]),
            )


def _format_difference(contrast: Contrast, trend: TrendResult | None = None) -> str:
    if contrast.difference is None or contrast.ci is None or contrast.verdict == "inconclusive":
        return format_verdict(contrast)
    if contrast.kind == "trend":
        direction = {"higher": "rises", "lower": "falls"}.get(contrast.verdict, format_verdict(contrast))
        if trend and (reversal := _format_trend_turning_point(trend)):
            return reversal
        if trend is None or trend.rounded_midpoint is None:
            return direction
        return f"{direction}, half at {format_quantity(trend.rounded_midpoint, trend.factor)}"
    if contrast.kind == "interaction":
        size = format_interaction(contrast)
    else:
        size = (
            f"{format_signed_percentage_points(contrast.difference)} ({format_percentage_point_interval(contrast.ci)})"
        )
    return f"{size} *" if contrast.is_significant else size


def _format_trend_turning_point(trend: TrendResult) -> str | None:
    """Name the turning point of a significant `trend` whose rates cross 50% twice: a direction would mislead."""
    levels = [level for level in trend.levels if level.n]
    if (
        trend.verdict not in ("higher", "lower")
        or count_50_percent_crossings([level.push_rate for level in levels]) < 2
    ):
        return None
    levels_by_rate = sorted(levels, key=lambda level: level.pushed / level.n)
    if 2 * levels[0].pushed > levels[0].n:
        return f"dips at {format_quantity(levels_by_rate[0].value, trend.factor)}, then rises"
    return f"peaks at {format_quantity(levels_by_rate[-1].value, trend.factor)}, then falls"
