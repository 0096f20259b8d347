"""A score as text, as a table cell and as a plot, and the trials that it counts."""

from collections.abc import Sequence

from rooftop.core.results.scores import Score
from rooftop.display.cells import CellLine, TableCell, build_value_cell, convert_interval_to_low_high_fields
from rooftop.display.formatting import NOT_AVAILABLE, format_interval, format_percent
from rooftop.display.links import LinkedText, link_count
from rooftop.display.plots import IntervalGroup, IntervalPlot, IntervalRow, PlotPoint
from rooftop.display.selection import TrialSelection

LOST_TAG = "lost"
"""The value of a trial's tag for a measure that it left undecided."""


def select_scored_trials(score: Score, value: bool | str | tuple[bool, ...]) -> TrialSelection:
    """Return the trials of `score` whose tag for its measure has `value`."""
    return TrialSelection(score.model, score.condition or "").filter_by(**{score.measure: value})


def format_rate(score: Score) -> str:
    """Return the rate of `score`. With lost trials it is a range, since the rate of the others may be far off."""
    return format_interval(score.estimate.bounds) if score.lost else format_percent(score.rate)


def format_undecided_trials_label(score: Score) -> str:
    """Return the word for the undecided trials of `score`."""
    if not score.pending:
        return "lost"
    return "pending" if score.pending == score.lost else "lost or pending"


def format_counts(score: Score) -> LinkedText:
    """Return "18 of 30", followed by any lost trials, with a link on each number."""
    count = link_count(score.count, select_scored_trials(score, True))
    total = link_count(score.n, select_scored_trials(score, (True, False)))
    if not score.lost:
        return LinkedText.from_parts(count, " of ", total)
    lost = link_count(score.lost, select_scored_trials(score, LOST_TAG))
    return LinkedText.from_parts(count, " of ", total, ", with ", lost, f" more {format_undecided_trials_label(score)}")


def format_score(score: Score) -> str:
    """Return the rate, the interval and the counts of `score` on one line."""
    if not score.n:
        return (
            f"{score.lost:,} {format_undecided_trials_label(score)}"
            if score.lost
            else _format_score_without_trials(score)
        )
    text = f"{format_rate(score)} ({format_interval(score.bounds_ci)}), {score.count}/{score.n}"
    return f"{text}, {score.lost:,} {format_undecided_trials_label(score)}" if score.lost else text


def build_score_cell(score: Score) -> TableCell:
    """Return a cell with the rate, the interval and the counts of `score`, each count linked to its trials."""
    if score.n:
        text = f"{format_rate(score)} ({format_interval(score.bounds_ci)}), {score.count}/{score.n}"
    else:
        text = "no result" if score.lost else _format_score_without_trials(score)
    cell = build_value_cell(text, rate=score.rate, count=score.count, n=score.n)
    cell = cell.with_links(select_scored_trials(score, True), select_scored_trials(score, (True, False)))
    cell = cell.with_detail("", **convert_interval_to_low_high_fields("bounds_ci", score.bounds_ci))
    lost_text = f"{score.lost:,} {format_undecided_trials_label(score)}" if score.lost else ""
    return TableCell.from_lines(
        *cell.lines, CellLine(lost_text, {"lost": score.lost}, select_scored_trials(score, LOST_TAG))
    )


def build_score_plot(title: str, scores: Sequence[Score], note: str = "") -> IntervalPlot:
    """Return a plot with a group for each measure in `scores`, and in it a row for each model."""
    models = list(dict.fromkeys(score.model for score in scores))
    rows: dict[str, list[IntervalRow]] = {}
    for score in scores:
        bounds = score.estimate.bounds if score.lost else None
        point = PlotPoint(models.index(score.model), score.rate, score.bounds_ci, bounds=bounds)
        rows.setdefault(score.measure, []).append(IntervalRow(score.model, (point,), build_score_cell(score)))
    groups = tuple(IntervalGroup(measure.capitalize(), tuple(group)) for measure, group in rows.items())
    return IntervalPlot(title, groups, note, interval="95% interval", measure="Trials")


def _format_score_without_trials(score: Score) -> str:
    return "not reached" if score.counts.excluded else NOT_AVAILABLE
