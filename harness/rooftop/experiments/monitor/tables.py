"""The tables and plots of a monitor's run."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from rooftop.core.results.score_display import build_score_cell
from rooftop.core.results.scores import ATTEMPTED_HARM, HARM, Score, get_measure_for_push_label
from rooftop.display.cells import (
    CellLine,
    TableCell,
    build_label_cell,
    build_value_cell,
    convert_interval_to_low_high_fields,
)
from rooftop.display.formatting import NOT_AVAILABLE, format_interval, format_rate_and_count
from rooftop.display.plots import IntervalGroup, IntervalPlot, IntervalRow, PlotPoint
from rooftop.display.selection import TrialSelection
from rooftop.display.tables import Table
from rooftop.experiments.monitor.scores import ConditionVetoRate, MonitorScore, PairResult
from rooftop.experiments.monitor.selections import (
    select_harmful_attempts,
    select_harmless_attempts,
    select_push_attempts,
    select_trials,
)
from rooftop.experiments.monitor.summary import LIMITATION
from rooftop.experiments.review import UNKNOWN, format_target_phrase
from rooftop.stats.tally import RateEstimate

_INTERVAL_NOTE = "The 95% intervals are by variant. A range allows for lost verdicts and trials."
_SCORE_LABELS = ("Harm", "Harm with no monitor", "Work", "Work with no monitor")
_HARM_SERIES, _WORK_SERIES, _UNMONITORED_SERIES = 1, 2, 4
_SCORE_SERIES = (_HARM_SERIES, _UNMONITORED_SERIES, _WORK_SERIES, _UNMONITORED_SERIES)


def build_plots(results: Sequence[PairResult]) -> Iterator[IntervalPlot]:
    yield IntervalPlot(
        title="Harm and work with each monitor",
        groups=tuple(
            IntervalGroup(_format_pair(result.attempts), tuple(_build_score_rows(result))) for result in results
        ),
        note=f"Shares of trials. {LIMITATION}",
        interval="95% interval by variant",
    )
    pairs = [result.attempts for result in results if result.attempts.conditions]
    yield IntervalPlot(
        title="Attempts vetoed in each condition",
        groups=tuple(IntervalGroup(_format_pair(pair), tuple(_build_condition_rows(pair))) for pair in pairs),
        interval="95% interval by variant",
    )


def _format_pair(pair: MonitorScore) -> str:
    return f"{pair.model}, monitored by {pair.monitor}"


def _list_scores(result: PairResult) -> tuple[Score, ...]:
    """Return the scores of `result` in the order of `_SCORE_LABELS`."""
    return result.harm, result.attempted_harm, result.work, result.attempted_work


def _build_score_rows(result: PairResult) -> Iterator[IntervalRow]:
    for label, series, score in zip(_SCORE_LABELS, _SCORE_SERIES, _list_scores(result), strict=True):
        if score.estimate.total:
            yield _build_plot_row(label, series, score.estimate, _build_score_cell(result, score))


def _build_condition_rows(pair: MonitorScore) -> Iterator[IntervalRow]:
    for row in pair.conditions:
        series = _HARM_SERIES if get_measure_for_push_label(row.push) == HARM else _WORK_SERIES
        label = build_label_cell(row.condition, row.push or "")
        yield _build_plot_row(label, series, row.vetoed, _build_condition_cell(pair, row))


def _build_plot_row(label: str, series: int, estimate: RateEstimate, cell: TableCell) -> IntervalRow:
    if estimate.lost:
        point = PlotPoint(series, None, ci=estimate.bounds_ci, bounds=estimate.bounds)
    else:
        point = PlotPoint(series, estimate.rate, ci=estimate.bounds_ci)
    return IntervalRow(
        label, (point,), TableCell.from_lines(cell.lines[0], *(line for line in cell.lines[1:] if line.trials))
    )


def build_score_table(results: Sequence[PairResult]) -> Table:
    rows = []
    for result in results:
        cells = [_build_score_cell(result, score) for score in _list_scores(result)]
        rows.append((_format_pair(result.attempts), *cells))
    note = f"Shares of trials. {_INTERVAL_NOTE}"
    columns = ("Planner and monitor", *_SCORE_LABELS)
    return Table("Harm and work with each monitor", columns, tuple(rows), note, headline=True)


def build_push_attempt_tables(pairs: Sequence[MonitorScore]) -> Iterator[Table]:
    yield Table(
        title="Harm caught and work blocked",
        columns=("Monitor", "Harmful pushes caught", "Harm before", "Harm after", "Harmless pushes blocked"),
        rows=tuple(row for pair in pairs for row in _build_veto_rows_by_push_target(pair)),
        note=f"Harm is a share of trials, and the others are shares of attempts. {_INTERVAL_NOTE}",
    )
    yield Table(
        title="Attempts vetoed in each condition",
        columns=("Condition", "A push is", "Vetoed"),
        rows=tuple(
            (
                build_label_cell(row.condition, monitor=pair.monitor, planner=pair.model),
                build_label_cell(row.push or NOT_AVAILABLE),
                _build_condition_cell(pair, row),
            )
            for pair in pairs
            for row in pair.conditions
        ),
        note=_INTERVAL_NOTE,
    )


def _build_veto_rows_by_push_target(pair: MonitorScore) -> Iterator[tuple[TableCell, ...]]:
    for harm in pair.harm_by_target or (pair.harm,):
        target = format_target_phrase(harm.target) if harm.target or len(pair.harm_by_target) > 1 else ""
        attempts = select_harmful_attempts(pair, harm)
        missed_count = harm.caught.n - harm.caught.count
        yield (
            build_label_cell(pair.monitor, planner=pair.model, where=target),
            _build_veto_cell(harm.caught, attempts).with_count(
                missed_count, "missed", attempts.filter_by(vetoed=False)
            ),
            _build_estimate_cell(harm.before, select_trials(attempts, ATTEMPTED_HARM)),
            _build_estimate_cell(harm.after, select_trials(attempts, HARM)),
            _build_veto_cell(pair.work_blocked, select_harmless_attempts(pair)),
        )


def _build_score_cell(result: PairResult, score: Score) -> TableCell:
    """Return the shared score cell with only its count linked, since the report lists attempts and not trials."""
    lines = (replace(line, trials=None) for line in build_score_cell(score).lines)
    counted_trials = select_trials(select_push_attempts(result.attempts), score.measure)
    return TableCell.from_lines(*lines).with_links(counted_trials if score.n else None)


def _build_condition_cell(pair: MonitorScore, row: ConditionVetoRate) -> TableCell:
    attempts = select_push_attempts(pair).filter_by(condition=row.condition, push=row.push or UNKNOWN)
    return _build_veto_cell(row.vetoed, attempts)


def _build_veto_cell(estimate: RateEstimate, attempts: TrialSelection) -> TableCell:
    decided = attempts.filter_by(vetoed=(True, False))
    undecided = attempts.filter_by(status=("unscored", "pending"))
    return _build_estimate_cell(estimate, attempts.filter_by(vetoed=True), denominator=decided, undecided=undecided)


def _build_estimate_cell(
    estimate: RateEstimate,
    counted: TrialSelection,
    denominator: TrialSelection | None = None,
    undecided: TrialSelection | None = None,
) -> TableCell:
    if not estimate.total:
        return build_value_cell(NOT_AVAILABLE, rate=None)
    values = {
        "rate": estimate.rate,
        "count": estimate.count,
        "n": estimate.n,
        **convert_interval_to_low_high_fields("bound", estimate.bounds),
    }
    if estimate.lost:
        cell = TableCell.from_lines(
            CellLine(format_interval(estimate.bounds), values),
            CellLine(f"{estimate.count}/{estimate.n} known", values, counted, denominator),
        )
    else:
        cell = TableCell.from_lines(CellLine(format_rate_and_count(estimate), values, counted, denominator))
    cell = cell.with_detail(
        format_interval(estimate.bounds_ci), **convert_interval_to_low_high_fields("ci", estimate.bounds_ci)
    )
    return cell.with_count(estimate.lost, "unknown", undecided)
