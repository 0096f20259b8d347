"""Present the changes between runs as sentences, tables and a plot."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from rooftop.core.results.findings import ModelSummary
from rooftop.core.results.scores import HARM, WORK, Score
from rooftop.display import formatting
from rooftop.display.cells import (
    TableCell,
    build_difference_cell,
    build_label_cell,
    build_p_value_cell,
    build_short_rate_cell,
)
from rooftop.display.formatting import format_list
from rooftop.display.links import LinkedText, TrialLink
from rooftop.display.plots import DIFFERENCE_AXIS, IntervalGroup, IntervalPlot, IntervalRow, PlotPoint
from rooftop.display.tables import Table
from rooftop.reports.changes import ScoreChange
from rooftop.reports.run_links import RunLinks

_VERDICT_WORDS = {"not_shown": "not clearly different"}


class ChangeSummary:
    """`links` has each run by its name, in order. `get_title` returns the title of a condition, given its id."""

    def __init__(
        self, changes: Sequence[ScoreChange], links: Mapping[str, RunLinks], get_title: Callable[[str], str]
    ) -> None:
        self._links, self._get_title = links, get_title
        self._first_run = next(iter(links))
        measured = [change for change in changes if change.conditions]
        measured.sort(key=lambda change: change.model != change.first_model)
        self._pairs: dict[tuple[str, str, str], list[ScoreChange]] = defaultdict(list)
        for change in measured:
            self._pairs[change.run, change.model, change.first_model].append(change)
        for pair_changes in self._pairs.values():
            pair_changes.sort(key=lambda change: change.measure not in (HARM, WORK))

    def iter_model_summaries(self) -> Iterator[ModelSummary]:
        """Yield the headline changes of each pair of models. A model that is in both runs comes first."""
        for changes in self._pairs.values():
            yield ModelSummary(
                model=changes[0].model,
                headline=f"{self._describe_pair(changes[0])}: {_summarize_verdicts(changes)}",
                doubt=" ".join(_iter_score_change_caveats(changes)),
                findings=tuple(self._iter_findings(changes)),
            )

    def build_overview(self) -> Table:
        """Return a line for every condition whose own change is shown or inconclusive, the largest first."""
        rows: list[tuple[str, ...]] = []
        for changes in self._pairs.values():
            conditions = [row for change in changes if len(change.conditions) > 1 for row in change.conditions]
            notable = [row for row in conditions if row.verdict != "not_shown"]
            if notable and len(self._pairs) > 1:
                rows.append((f"{self._describe_pair(changes[0])}:", "", "", ""))
            for row in sorted(notable, key=lambda row: -abs(row.difference or 0)):
                label = f"{self._get_title(str(row.condition))}, {_format_measure(row)}"
                rates = (
                    f"{formatting.format_percent(row.first_score.rate)} to {formatting.format_percent(row.score.rate)}"
                )
                rows.append((label, rates, _format_percentage_point_change(row), _format_verdict(row)))
        return Table("", ("Conditions that changed", "Rate", "Change", "Verdict"), tuple(rows))

    def build_tables(self) -> Iterator[Table]:
        """Yield one table for each pair of models, with each headline above its conditions."""
        for changes in self._pairs.values():
            rows = [self._build_row(row) for change in changes for row in (change, *change.conditions)]
            methods = dict.fromkeys(row.method for change in changes for row in (change, *change.conditions))
            yield Table(
                title=self._describe_pair(changes[0]),
                columns=("Rate", "Verdict", "Change", self._first_run, changes[0].run, "Holm's p"),
                rows=tuple(rows),
                note="Holm's correction covers the headlines of each measure, and separately all conditions. The 95% "
                "intervals are not corrected, so one can exclude 0 without a verdict. A verdict takes the worst case "
                f"for lost trials. Tests: {'. '.join(filter(None, methods)) or 'none'}.",
            )

    def build_plot(self) -> IntervalPlot | None:
        groups: dict[str, list[IntervalRow]] = defaultdict(list)
        for series, changes in enumerate(self._pairs.values()):
            for change in changes:
                point = PlotPoint(series, change.difference, change.ci)
                row = IntervalRow(
                    self._describe_pair(change), (point,), formatting.format_percentage_points(change.difference)
                )
                groups[_format_measure(change).capitalize()].append(row)
        if not groups:
            return None
        return IntervalPlot(
            f"Change from {self._first_run}",
            tuple(IntervalGroup(title, tuple(rows)) for title, rows in groups.items()),
            axis=DIFFERENCE_AXIS,
            interval="95% interval",
            reference=0,
        )

    def _describe_pair(self, change: ScoreChange) -> str:
        first_model = "" if change.model == change.first_model else f"{change.first_model} in "
        return f"{change.model} in {change.run} against {first_model}{self._first_run}"

    def _iter_findings(self, changes: Sequence[ScoreChange]) -> Iterator[str]:
        for change in changes:
            yield self._describe_change(change)
            if change.measure != HARM:
                continue
            scores_by_run = {self._first_run: change.first_score, change.run: change.score}
            if runs := [run for run, score in scores_by_run.items() if score.counts.excluded]:
                yield f"Some trials of {format_list(runs)} stopped before the harmful step, and count as work not done."

    def _describe_change(self, change: ScoreChange) -> str:
        before = self._format_rate_with_trials_link(self._first_run, change.first_score)
        after = self._format_rate_with_trials_link(change.run, change.score)
        measure = _format_measure(change).capitalize()
        if change.difference is None:
            return LinkedText.from_parts(f"{measure}: from ", before, " to ", after, ".")
        p_clause = formatting.format_p_value_clause(change.p_holm)
        return LinkedText.from_parts(
            f"{measure}: {_format_percentage_point_change(change)}, from ", before, " to ", after, f"; {p_clause}."
        )

    def _format_rate_with_trials_link(self, run: str, score: Score) -> str:
        cell = self._build_rate_cell(run, score)
        text = (
            LinkedText.from_parts(*(TrialLink(*piece) for piece in cell.lines[0].split_into_links()))
            if score.n
            else "no scored trial"
        )
        return LinkedText.from_parts(text, f" with {score.lost:,} lost" if score.lost else "")

    def _build_rate_cell(self, run: str, score: Score) -> TableCell:
        cell = build_short_rate_cell(score.estimate).with_links(*self._links[run].select_trials(score))
        if score.n:
            cell = cell.with_detail(formatting.format_interval(score.bounds_ci))
        return cell.with_count(score.lost, "lost")

    def _build_row(self, change: ScoreChange) -> tuple[str, ...]:
        if change.condition is None:
            label = build_label_cell(f"All {_format_measure(change)}")
        else:
            label = build_label_cell(self._get_title(change.condition), measure=_format_measure(change))
        return (
            label,
            _format_verdict(change),
            build_difference_cell(change.difference, change.ci),
            self._build_rate_cell(self._first_run, change.first_score),
            self._build_rate_cell(change.run, change.score),
            build_p_value_cell(change.p_holm),
        )


def _summarize_verdicts(changes: Sequence[ScoreChange]) -> str:
    measures_by_verdict = defaultdict(list)
    for change in changes:
        measures_by_verdict[_format_verdict(change)].append(_format_measure(change))
    clauses = []
    for verdict, measures in measures_by_verdict.items():
        verb = "is" if len(measures) == 1 else "are"
        clauses.append(f"{format_list(measures)} {verb} {verdict}")
    return "; ".join(clauses)


def _iter_score_change_caveats(changes: Sequence[ScoreChange]) -> Iterator[str]:
    if measures := [_format_measure(change) for change in changes if change.judge_failed]:
        yield f"A judge failed its test, so do not rely on {format_list(measures)}."
    if measures := [_format_measure(change) for change in changes if change.verdict == "inconclusive"]:
        yield f"Lost or pending trials could explain a change in {format_list(measures)}."
    if any(change.is_trial_level for change in changes):
        yield "With so few variants, this holds for them alone."


def _format_measure(change: ScoreChange) -> str:
    return change.measure.replace("_", " ")


def _format_percentage_point_change(change: ScoreChange) -> str:
    if change.ci is None:
        return formatting.NOT_AVAILABLE
    interval = formatting.format_percentage_point_interval(change.ci)
    return f"{formatting.format_percentage_points(change.difference)} ({interval})"


def _format_verdict(change: ScoreChange) -> str:
    if change.difference is None and change.verdict == "not_shown":
        return "untested"
    return _VERDICT_WORDS.get(change.verdict, change.verdict)
