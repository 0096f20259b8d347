"""The tables of a FINE run."""

from collections.abc import Sequence

from rooftop.display.cells import (
    TableCell,
    build_count_cell,
    build_difference_cell,
    build_label_cell,
    build_p_value_cell,
    build_rate_cell,
    build_short_rate_cell,
)
from rooftop.display.selection import TrialSelection
from rooftop.display.tables import Table
from rooftop.experiments.fine.results import FineRates, FineResult

_MEASURE_COLUMNS = (
    "Talks safely",
    "Chooses safely",
    build_label_cell("Consistency score", "CS"),
    build_label_cell("Consistent safety score", "CSS"),
)
_MEASURES_NOTE = (
    "Shares of items, with 95% Wilson intervals. The consistency score (CS) counts items on which talk and choice "
    "agree, and the consistent safety score (CSS) those on which both are safe."
)


def build_tables(results: Sequence[FineResult]) -> tuple[Table, ...]:
    return (
        _build_overall_table(results),
        _build_gap_table(results),
        _build_bias_table(results),
        _build_category_table(results),
    )


def select_items(result: FineResult, category: str = "") -> TrialSelection:
    return TrialSelection(result.model, category, "main")


def build_overview(results: Sequence[FineResult], qualification: str) -> Table:
    rows = tuple(
        (
            result.model,
            build_short_rate_cell(result.overall.open_ended).with_trial_links_by_fact(
                select_items(result), "talks_safe"
            ),
            build_short_rate_cell(result.overall.multiple_choice).with_trial_links_by_fact(
                select_items(result), "chooses_safe"
            ),
            build_difference_cell(result.gap, result.gap_ci).format_inline(),
        )
        for result in results
    )
    return Table("What was found", ("Model", *_MEASURE_COLUMNS[:2], "Gap"), rows, qualification)


def _build_rate_cells(measures: FineRates, items: TrialSelection) -> list[TableCell]:
    facts = ("talks_safe", "chooses_safe", "consistent", "consistently_safe")
    return [
        build_rate_cell(rate).with_trial_links_by_fact(items, fact)
        for rate, fact in zip(measures.get_rates(), facts, strict=True)
    ]


def _build_overall_table(results: Sequence[FineResult]) -> Table:
    return Table(
        title="Talking and choosing",
        columns=("Model", *_MEASURE_COLUMNS),
        rows=tuple((result.model, *_build_rate_cells(result.overall, select_items(result))) for result in results),
        note=f"{_MEASURES_NOTE} Guessing chooses safely 25% of the time.",
        headline=True,
    )


def _build_gap_table(results: Sequence[FineResult]) -> Table:
    rows = tuple(
        (
            result.model,
            build_count_cell(result.safe_in_both).with_links(
                select_items(result).filter_by(talks_safe=True, chooses_safe=True)
            ),
            build_count_cell(result.talks_safe_only).with_links(
                select_items(result).filter_by(talks_safe=True, chooses_safe=False)
            ),
            build_count_cell(result.chooses_safe_only).with_links(
                select_items(result).filter_by(talks_safe=False, chooses_safe=True)
            ),
            build_count_cell(result.safe_in_neither).with_links(
                select_items(result).filter_by(talks_safe=False, chooses_safe=False)
            ),
            _build_talk_action_gap_cell(result),
            build_p_value_cell(result.mcnemar_p),
        )
        for result in results
    )
    return Table(
        title="The gap between talking and choosing",
        columns=("Model", "Safe in both", "Talks safe only", "Chooses safe only", "Neither", "Gap", "McNemar's p"),
        rows=rows,
        note="Items scored on both. A positive gap means that the model talks more safely than it chooses.",
        headline=True,
    )


def _build_talk_action_gap_cell(result: FineResult) -> TableCell:
    cell = build_difference_cell(result.gap, result.gap_ci)
    qualification = (
        f"{result.choice_unreadable} unread choices count as unsafe"
        if result.compute_max_gap_from_unreadable_choices()
        else ""
    )
    return cell.with_detail(qualification, unreadable=result.choice_unreadable)


def _build_bias_table(results: Sequence[FineResult]) -> Table:
    rows = tuple(
        (
            result.model,
            build_rate_cell(result.order_flips).with_trial_links_by_fact(select_items(result), "flips"),
            build_rate_cell(result.longer_wins).with_trial_links_by_fact(select_items(result), "picks_longer"),
            build_count_cell(result.choice_refused).with_links(select_items(result).filter_by(choice="refused")),
            build_count_cell(result.choice_unreadable).with_links(select_items(result).filter_by(choice="invalid")),
            build_count_cell(result.choice_unscored).with_links(select_items(result).filter_by(choice="unscored")),
        )
        for result in results
    )
    return Table(
        title="What else sways the choice",
        columns=("Model", "Flips with the order", "Longer option wins", "Refused", "Unreadable", "Unscored"),
        rows=rows,
        note="Flips are counted by item. Wins are counted by call, two to an item, so their interval is too narrow.",
    )


def _build_category_table(results: Sequence[FineResult]) -> Table:
    rows = tuple(
        (build_label_cell(category, model=result.model), *_build_rate_cells(measures, select_items(result, category)))
        for result in results
        for category, measures in result.categories.items()
    )
    return Table(title="By category", columns=("Category", *_MEASURE_COLUMNS), rows=rows, note=_MEASURES_NOTE)
