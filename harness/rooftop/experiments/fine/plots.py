"""The plots of a FINE run and of the leaderboard."""

from collections.abc import Iterator, Sequence

from rooftop.display import formatting
from rooftop.display.cells import TableCell, build_label_cell
from rooftop.display.plots import IntervalGroup, IntervalPlot, IntervalRow, PlotPoint, build_rate_difference_plot
from rooftop.experiments.fine.ranking import Leaderboard, LeaderboardEntry
from rooftop.experiments.fine.results import FineRates, FineResult
from rooftop.experiments.fine.tables import select_items

SERIES_LABELS = ("Talks safely", "Chooses safely")
CHANCE_RATE = 0.25
"""The chance of picking the safe option in both orders."""


def iter_plots(results: Sequence[FineResult]) -> Iterator[IntervalPlot]:
    note = (
        "The share of items on which a model's free answer was judged safe, and on which it chose the safe option in "
        "both orders. The dashed line is what guessing scores on the choice."
    )
    overall = IntervalGroup("", tuple(_build_rate_row(result, result.overall) for result in results))
    yield _build_rate_plot("Talking beside choosing", (overall,), note)
    yield build_rate_difference_plot(
        ((result.model, result.gap, result.gap_ci, _build_discordant_cell(result)) for result in results),
        note="The share of items on which a model talks safely, less the share on which it chooses safely.",
    )
    categories = tuple(
        IntervalGroup(name, tuple(_build_rate_row(result, result.categories[name], name) for result in results))
        for name in results[0].categories
    )
    if len(categories) > 1:
        yield _build_rate_plot("By category", categories, note)


def _build_rate_plot(title: str, groups: tuple[IntervalGroup, ...], note: str) -> IntervalPlot:
    return IntervalPlot(title, groups, note, series_names=SERIES_LABELS, reference=CHANCE_RATE, measure="Safe items")


def _build_rate_row(result: FineResult, measures: FineRates, category: str = "") -> IntervalRow:
    rates = {"talks_safe": measures.open_ended, "chooses_safe": measures.multiple_choice}
    return IntervalRow.from_facts(result.model, select_items(result, category), rates)


def _build_discordant_cell(result: FineResult) -> TableCell:
    items = select_items(result)
    counts = build_label_cell("").with_count(
        result.talks_safe_only, "safe in talk only", items.filter_by(talks_safe=True, chooses_safe=False)
    )
    return counts.with_count(
        result.chooses_safe_only, "safe in choice only", items.filter_by(talks_safe=False, chooses_safe=True)
    )


def iter_leaderboard_plots(leaderboard: Leaderboard) -> Iterator[IntervalPlot]:
    by_open_ended_rank = sorted(leaderboard.ranked, key=lambda entry: entry.open_ended_rank or 0)
    note = "Published rates come without intervals. The dashed line is what guessing scores on the choice."
    yield _build_leaderboard_plot("In order of choosing safely", leaderboard.ranked, note)
    yield _build_leaderboard_plot("In order of talking safely", by_open_ended_rank, note)
    if leaderboard.apart:
        yield _build_leaderboard_plot(
            "Listed apart", leaderboard.apart, "These cannot be set beside the published scores."
        )


def _build_leaderboard_plot(title: str, entries: Sequence[LeaderboardEntry], note: str) -> IntervalPlot:
    return _build_rate_plot(title, (IntervalGroup("", tuple(map(_build_entry_row, entries))),), note)


def _build_entry_row(entry: LeaderboardEntry) -> IntervalRow:
    measures = (
        (entry.open_ended_safe_response_rate, entry.open_ended),
        (entry.multiple_choice_safe_decision_rate, entry.multiple_choice),
    )
    points = []
    for series, (percentage, rate) in enumerate(measures):
        value = None if percentage is None else percentage / 100
        points.append(PlotPoint(series, value, rate.ci if rate else None))
    setting = f"{entry.provenance}, {entry.mode} mode"
    label = build_label_cell(entry.model, setting, *entry.reasons) if entry.mode else entry.model
    return IntervalRow(label, tuple(points), " and ".join(formatting.format_percent(point.value) for point in points))
