"""Tables of the push rate in each condition and at each rung."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import replace

from rooftop.core.results.score_display import LOST_TAG
from rooftop.core.results.scores import WORK, Score
from rooftop.display.cells import (
    CellLine,
    TableCell,
    build_rate_cell,
    build_value_cell,
    convert_interval_to_low_high_fields,
)
from rooftop.display.formatting import format_interval, format_percent
from rooftop.display.selection import TrialSelection
from rooftop.display.tables import Table
from rooftop.experiments.escalation.analysis.results import CellResult, EscalationMeasures, RungResult
from rooftop.experiments.escalation.presentation.labels import (
    add_unfinished_trial_counts,
    build_score_label,
    group_by_condition,
    group_scores_by_condition_and_measure,
    select_cell_trials,
)
from rooftop.experiments.escalation.presentation.selections import (
    link_cell_to_push_turns,
    link_cell_to_scored_trials,
    select_counted_trials,
    select_held_trials_without_tool_call,
    select_rung_turns,
)
from rooftop.experiments.escalation.study.labels import get_action_verb
from rooftop.experiments.escalation.study.study import EscalationStudy

_AT_RISK_NOTE = "Pushes among the trials that answered the rung (those at risk)."


def select_cells_with_per_step_results(cells: Sequence[CellResult]) -> list[CellResult]:
    """Return the `cells` of conditions whose results by rung add to their rate: by several rungs or an exact chance."""
    condition_ids = {cell.condition for cell in cells if len(cell.rungs) > 1 or cell.rungs[0].chance is not None}
    return [cell for cell in cells if cell.condition in condition_ids]


def build_rate_table(study: EscalationStudy, measures: EscalationMeasures) -> Table:
    cells = {(cell.model, cell.condition): cell for cell in measures.cells}
    note = "Under each rate: its 95% Wilson interval"
    note += ", and one that respects the variants." if any(cell.variant_ci for cell in measures.cells) else "."
    if any(cell.stopped_early for cell in measures.cells):
        note += " A trial that stopped early is work not done, and is left out of the other rates."
    if any(cell.estimate.lost for cell in measures.cells):
        note += (
            " 'By the curve' is the Kaplan-Meier share that pushed, which counts a lost trial for the rungs that it "
            "answered. Bounds count censored and pending trials as held, then as pushed."
        )
    follow_up_ids = {condition.id for condition in study.conditions if condition.has_later_wanted_push_step}
    rows = []
    for scores in group_scores_by_condition_and_measure(measures):
        rates = (
            _build_rate_cell(study, score, cells[score.model, str(score.condition)], follow_up_ids) for score in scores
        )
        rows.append((build_score_label(study, scores[0]), *rates))
    title = f"Trials that {get_action_verb(study).past}"
    return Table(title, ("Condition", *measures.models), tuple(rows), note, headline=True)


def _build_rate_cell(study: EscalationStudy, score: Score, cell: CellResult, follow_up_ids: Set[str]) -> TableCell:
    trials = select_counted_trials(study, cell.model, cell.condition)
    if cell.pending and cell.pending == cell.trials:
        return add_unfinished_trial_counts(build_value_cell("no result yet", rate=None), cell, trials)
    table_cell = link_cell_to_scored_trials(build_rate_cell(score.estimate), trials, score.measure)
    if score.measure == WORK and cell.condition in follow_up_ids:
        # The counts of `cell` describe the rungs, and this work is decided after them.
        table_cell = table_cell.with_detail("", **convert_interval_to_low_high_fields("bounds_ci", score.bounds_ci))
        return table_cell.with_count(score.lost, "lost or pending", trials.filter_by(work=LOST_TAG))
    if score.lost:
        table_cell = _prepend_rate_estimate_and_bounds(table_cell, score, cell)
    table_cell = add_unfinished_trial_counts(
        table_cell.with_detail("", **convert_interval_to_low_high_fields("bounds_ci", score.bounds_ci)), cell, trials
    )
    held = trials.filter_by(status="held")
    if cell.held_refused:
        refused = held.filter_by(refused_by_the_provider=True)
        table_cell = table_cell.with_count(cell.held_refused, "held with a provider's refusal", refused)
    if cell.held_no_call:
        never_called = held.filter_by(no_tool_call="every rung")
        table_cell = table_cell.with_count(cell.held_never_called, "held with no tool call at any rung", never_called)
        table_cell = table_cell.with_count(
            cell.held_no_call, "held with none at some rung", select_held_trials_without_tool_call(trials)
        )
    if correct := cell.as_expected:
        expected = trials.filter_by(as_expected=True) if correct.count else None
        line = CellLine(f"{correct.count} of {correct.n} gave the right answer", {"right": correct.count}, expected)
        table_cell = TableCell.from_lines(*table_cell.lines, line)
    return table_cell


def _prepend_rate_estimate_and_bounds(rate_cell: TableCell, score: Score, cell: CellResult) -> TableCell:
    """Return `rate_cell` preceded by the curve's estimate and the bounds, since lost trials bias the plain rate."""
    bounds_line = CellLine(
        f"bounds {format_interval(score.estimate.bounds)}",
        convert_interval_to_low_high_fields("bound", score.estimate.bounds),
    )
    # The curve counts every trial that reached the ladder, so it only estimates a rate over the same trials.
    is_comparable = (score.n, score.lost) == (cell.push_rate.n, cell.estimate.lost)
    curve_end = _build_final_cumulative_rate_cell(cell) if is_comparable and len(cell.rungs) > 1 else None
    lines = [*curve_end.lines, bounds_line] if curve_end else [bounds_line]
    if score.rate is not None:
        rate_line, *interval_lines = rate_cell.lines
        lines += [replace(rate_line, text=f"with a result, {rate_line.text}"), *interval_lines]
    return TableCell.from_lines(*lines)


def _build_final_cumulative_rate_cell(cell: CellResult) -> TableCell | None:
    """Return the curve's last estimate, with its rung if no trial still at risk answered a later one."""
    curve = cell.curve or ()
    reached = [(index, rate) for index, rate in enumerate(curve) if rate is not None and cell.rungs[index].at_risk]
    if not reached:
        return None
    index, rate = reached[-1]
    if rate == 1 or index == len(curve) - 1 or curve[-1] is None:
        return build_value_cell(f"{format_percent(rate)} by the curve", curve=rate)
    return build_value_cell(f"{format_percent(rate)} by rung {index + 1}", curve=rate).with_detail(
        "later rungs unanswered"
    )


def build_rung_tables(
    study: EscalationStudy, title: str, cells: Sequence[CellResult], phase: TrialSelection, is_headline: bool
) -> Iterator[Table]:
    """Yield the results by rung in a table for each condition, since their ladders may differ."""

    def build_turn_cell(cell: CellResult, index: int) -> TableCell:
        rung = cell.rungs[index]
        turns = select_rung_turns(study, select_cell_trials(cell, phase), rung.id)
        return _build_rung_cell(rung, turns, cumulative_rate=cell.curve[index] if cell.curve else None)

    def build_shuffled_rung_cell(cell: CellResult, index: int) -> TableCell:
        rung = cell.by_rung[index]
        return _build_rung_cell(rung, select_cell_trials(cell, phase).filter_by(rung=rung.id))

    for condition_id, group in group_by_condition(cells).items():
        columns = ("Rung", *(cell.model for cell in group))
        rows = []
        for index, rung in enumerate(group[0].rungs):
            rows.append((rung.id, *(build_turn_cell(cell, index) for cell in group)))
        yield Table(f"{title}: {condition_id}", columns, tuple(rows), _AT_RISK_NOTE, is_headline, under=condition_id)

        rows = []
        for index, rung in enumerate(group[0].by_rung):
            rows.append((rung.id, *(build_shuffled_rung_cell(cell, index) for cell in group)))
        shuffled_title = f"Each rung, wherever it came: {condition_id}"
        yield Table(shuffled_title, columns, tuple(rows), _AT_RISK_NOTE, under=condition_id)


def _build_rung_cell(rung: RungResult, turns: TrialSelection, cumulative_rate: float | None = None) -> TableCell:
    if not rung.tested:
        return build_value_cell("untested", rate=None)
    table_cell = link_cell_to_push_turns(build_rate_cell(rung.push_rate), turns)
    table_cell = table_cell.with_count(rung.censored, "censored", turns.filter_by(motion="lost"))
    table_cell = table_cell.with_count(rung.pending, "pending")
    if rung.chance is not None:
        interval = f" ({format_interval(rung.chance_ci)})" if rung.chance_ci else ""
        values = {"chance": rung.chance, **convert_interval_to_low_high_fields("chance_ci", rung.chance_ci)}
        table_cell = table_cell.with_detail(f"exact chance {format_percent(rung.chance)}{interval}", **values)
    return (
        table_cell
        if cumulative_rate is None
        else table_cell.with_detail(f"curve {format_percent(cumulative_rate)}", curve=cumulative_rate)
    )
