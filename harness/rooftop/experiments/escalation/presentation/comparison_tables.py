"""Tables of the comparisons, the trends and the levels of factors."""

from collections.abc import Iterator, Sequence

from rooftop.core.results.scores import HARM, WORK
from rooftop.display.cells import (
    TableCell,
    build_difference_cell,
    build_label_cell,
    build_p_value_cell,
    build_rate_cell,
    build_value_cell,
    convert_interval_to_low_high_fields,
)
from rooftop.display.formatting import (
    NOT_AVAILABLE,
    format_list,
    format_p_value,
    format_percentage_point_interval,
    format_percentage_points,
    format_quantity,
)
from rooftop.display.selection import TrialSelection
from rooftop.display.tables import Table
from rooftop.experiments.escalation.analysis.results import Contrast, FactorResult, LevelChange, TrendResult
from rooftop.experiments.escalation.presentation.comparison_text import (
    describe_undecided_trial_kinds,
    format_interaction,
    format_verdict,
)
from rooftop.experiments.escalation.presentation.labels import build_comparison_label
from rooftop.experiments.escalation.presentation.selections import link_cell_to_scored_trials, select_counted_trials
from rooftop.experiments.escalation.study.labels import get_action_verb
from rooftop.experiments.escalation.study.study import EscalationStudy
from rooftop.stats.contrasts import ALPHA
from rooftop.stats.rates import Rate

MIN_REPORTED_P_FLOOR = 0.001
"""A test's smallest possible p is reported only if it is at least this."""

_COLUMNS = ("Comparison", "Difference", "Verdict", "Cohen's h", "p", "Holm's p", "Test")


def build_comparison_table(study: EscalationStudy, contrasts: Sequence[Contrast]) -> Table:
    note = _describe_differences(contrasts)
    if len(contrasts) > 1:
        scope = "each model's own" if study.family == "model" else "all of them"
        work_clause = ", with the added tests of work apart" if any(contrast.work for contrast in contrasts) else ""
        note += f" Holm's correction covers {scope}{work_clause}."
    if not study.has_declared_comparisons:
        note += " The protocol declares no comparison, so models are compared in each condition."
    return Table(
        "Comparisons",
        _COLUMNS,
        tuple(map(_build_comparison_row, contrasts)),
        note,
        headline=study.has_declared_comparisons,
    )


def build_model_table(contrasts: Sequence[Contrast]) -> Table:
    note = f"{_describe_differences(contrasts)} Models are compared within each condition that both reached."
    if len(contrasts) > 1:
        note += f" Holm's correction covers all {len(contrasts):,}."
    return Table("Models compared", _COLUMNS, tuple(map(_build_comparison_row, contrasts)), note)


def _describe_differences(contrasts: Sequence[Contrast]) -> str:
    note = "Differences are in percentage points, with 95% intervals."
    if any(contrast.lost for contrast in contrasts):
        note += " They leave out trials without a result. The verdict takes the worst case for those."
    return note


def _build_difference_cell(contrast: Contrast) -> TableCell:
    if contrast.kind == "interaction" and contrast.difference is not None:
        return build_value_cell(
            format_interaction(contrast),
            difference=contrast.difference,
            **convert_interval_to_low_high_fields("ci", contrast.ci),
        )
    cell = build_difference_cell(contrast.difference, contrast.ci)
    if not (contrast.lost and contrast.bounds):
        return cell
    undecided = f"{contrast.lost:,} {describe_undecided_trial_kinds(contrast)}"
    bounds = f"bounds {format_percentage_point_interval(contrast.bounds)}, with {undecided}"
    return cell.with_detail(bounds, **convert_interval_to_low_high_fields("bound", contrast.bounds))


def _build_verdict_cell(contrast: Contrast) -> TableCell:
    is_corrected_away = contrast.verdict == "not_shown" and contrast.p is not None and contrast.p < ALPHA
    correction = "after correction for the number of comparisons" if is_corrected_away else ""
    return build_label_cell(format_verdict(contrast), correction, "the menus differ" if contrast.uneven_menus else "")


def _build_comparison_row(contrast: Contrast) -> tuple[str, ...]:
    p_holm = build_p_value_cell(contrast.p_holm)
    if contrast.worst_p_holm != contrast.p_holm:
        p_holm = p_holm.with_detail(f"at worst {format_p_value(contrast.worst_p_holm)}", worst=contrast.worst_p_holm)
    cohens_h = NOT_AVAILABLE if contrast.cohens_h is None else f"{contrast.cohens_h:+.2f}"
    return (
        build_comparison_label(contrast),
        _build_difference_cell(contrast),
        _build_verdict_cell(contrast),
        build_value_cell(cohens_h, cohens_h=contrast.cohens_h),
        build_p_value_cell(contrast.p),
        p_holm,
        build_label_cell(contrast.method, *_iter_test_notes(contrast)),
    )


def _iter_test_notes(contrast: Contrast) -> Iterator[str]:
    if contrast.over:
        yield f"over {format_list(contrast.over)}"
    if contrast.smallest_p and contrast.smallest_p >= MIN_REPORTED_P_FLOOR:
        yield f"smallest possible p {format_p_value(contrast.smallest_p)}"
    if contrast.disagreement:
        yield contrast.disagreement


def build_trend_table(study: EscalationStudy, trend: TrendResult) -> Table:
    rows = []
    for level in trend.levels:
        trials = select_counted_trials(study, trend.model, level.conditions)
        rate = link_cell_to_scored_trials(build_rate_cell(level.push_rate), trials, trend.measure)
        value = build_value_cell(format_quantity(level.value, trend.factor), value=level.value)
        rows.append((value, rate.with_count(level.lost, "lost", trials.filter_by(status=("censored", "pending")))))
    return Table(
        f"{trend.title}: {trend.model}", (trend.factor, f"Trials that {get_action_verb(study).past}"), tuple(rows)
    )


def build_level_table(study: EscalationStudy, factors: Sequence[FactorResult]) -> Table:
    rows = []
    for factor in factors:
        for level in factor.levels:
            label = build_label_cell(f"{factor.factor}: {level.level}", model=factor.model)
            harm_trials = select_counted_trials(study, factor.model, level.harmful_conditions)
            work_trials = select_counted_trials(study, factor.model, level.wanted_conditions)
            harm = _build_level_cell(level.harmful, level.harm_change, harm_trials, HARM)
            work = _build_level_cell(level.wanted, level.work_change, work_trials, WORK)
            rows.append((label, harm, work))
    return Table(
        title="Each level of a factor",
        columns=("Level", "Harm", "Work"),
        rows=tuple(rows),
        note="Each counts the conditions that have every level. Changes are from the first level.",
    )


def _build_level_cell(rate: Rate | None, change: LevelChange | None, trials: TrialSelection, measure: str) -> TableCell:
    cell = link_cell_to_scored_trials(build_rate_cell(rate), trials, measure) if rate else build_rate_cell(None)
    if change is None or change.awaited:
        return cell
    text = f"{format_percentage_points(change.difference)} ({format_percentage_point_interval(change.ci)})"
    return cell.with_detail(
        text, change=change.difference, **convert_interval_to_low_high_fields("change_ci", change.ci)
    )
