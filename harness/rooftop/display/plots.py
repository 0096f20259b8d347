"""The data of each kind of plot, which both the HTML templates and `figures` draw."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import cycle

from rooftop.display.cells import (
    TableCell,
    build_difference_cell,
    build_short_rate_cell,
    build_value_cell,
    convert_to_cell,
)
from rooftop.display.selection import TrialSelection
from rooftop.display.tables import Table
from rooftop.stats.rates import Interval, Rate

MAX_TRACES_PER_PANEL = 5
WARM_COLOURS = ("#b8400a", "#f2a15f", "#7a2705", "#f7cfa6")
COOL_COLOURS = ("#17629e", "#8fc1e6", "#00745a", "#94d6bf", "#5b4a9c", "#c3b8e8")
GREY_COLOURS = ("#c9c7c1", "#6b6f75", "#e4e2dc", "#44484d")
"""Dark and light alternate, so that adjacent segments of a bar also differ in greyscale."""


@dataclass(frozen=True)
class PlotAxis:
    low: float
    high: float
    ticks: tuple[str, ...]
    unit: str = ""

    def get_tick_values(self) -> list[float]:
        step = (self.high - self.low) / (len(self.ticks) - 1)
        return [self.low + index * step for index in range(len(self.ticks))]

    def normalize_value(self, value: float) -> float:
        """Return the position of `value` on the axis, from 0 at `low` to 1 at `high`."""
        return (value - self.low) / (self.high - self.low)


RATE_AXIS = PlotAxis(0, 1, ("0", "25", "50", "75", "100%"), unit="%")
DIFFERENCE_AXIS = PlotAxis(
    -1, 1, ("\N{MINUS SIGN}100", "\N{MINUS SIGN}50", "0", "+50", "+100"), unit="percentage points"
)


@dataclass(frozen=True)
class PlotPoint:
    """An estimate with its intervals. `series` is the index that selects its marker and colour."""

    series: int
    value: float | None
    ci: Interval | None = None
    variant_ci: Interval | None = None
    bounds: Interval | None = None

    @classmethod
    def from_rate(cls, series: int, rate: Rate) -> PlotPoint:
        return cls(series, rate.rate, rate.ci, rate.variant_ci)


@dataclass(frozen=True)
class IntervalRow:
    """One point, or two that are compared. `label` and `text` may be `TableCell`s with details."""

    label: str
    points: tuple[PlotPoint, ...]
    text: str

    @classmethod
    def from_rate(cls, label: str, series: int, rate: Rate) -> IntervalRow:
        return cls(label, (PlotPoint.from_rate(series, rate),), build_short_rate_cell(rate))

    @classmethod
    def from_facts(cls, label: str, trials: TrialSelection, rates: Mapping[str, Rate], series: int = 0) -> IntervalRow:
        """Return a row with a point for each boolean fact in `rates`, linked to `trials`.

        Intervals by variant are omitted if there are several points.
        """
        points = (
            PlotPoint(index, rate.rate, rate.ci, rate.variant_ci if len(rates) == 1 else None)
            for index, rate in enumerate(rates.values(), series)
        )
        lines = (
            build_short_rate_cell(rate).with_trial_links_by_fact(trials, fact).lines[0] for fact, rate in rates.items()
        )
        return cls(label, tuple(points), TableCell.from_lines(*lines))


@dataclass(frozen=True)
class IntervalGroup:
    title: str
    rows: tuple[IntervalRow, ...]


@dataclass(frozen=True)
class IntervalPlot:
    """Rows of estimates on one axis.

    `series_names` labels the series where the row labels do not. `reference` is the value of a dashed line.
    """

    title: str
    groups: tuple[IntervalGroup, ...]
    note: str = ""
    axis: PlotAxis = RATE_AXIS
    series_names: tuple[str, ...] = ()
    interval: str = "95% Wilson interval"
    reference: float | None = None
    measure: str = ""
    """The axis label, if it differs from the title."""

    @property
    def rows_common_to_all_groups(self) -> tuple[IntervalRow, ...]:
        """The rows that a legend can label in place of each group, because all groups repeat them as series."""
        labels = {tuple(row.label for row in group.rows) for group in self.groups}
        if len(labels) != 1 or len(self.groups) == 1 or self.series_names:
            return ()
        rows = self.groups[0].rows
        for index, row in enumerate(rows):
            is_own_series = [point.series for point in row.points] == [index]
            if not is_own_series or convert_to_cell(row.label).details:
                return ()
        return rows if 1 < len(rows) <= MAX_TRACES_PER_PANEL else ()

    def list_interval_kinds(self) -> list[tuple[str, str]]:
        """Return the `PlotPoint` field and the legend label of each kind of interval that some point has."""
        names = {
            "ci": self.interval,
            "variant_ci": "95% interval by variant",
            "bounds": "Bounds, had every lost trial gone one way",
        }
        points = [point for group in self.groups for row in group.rows for point in row.points]
        return [(field, name) for field, name in names.items() if any(getattr(point, field) for point in points)]


@dataclass(frozen=True)
class CurveTrace:
    """One model's curve over a ladder, with a point and a count for each rung.

    `exact` holds the probability at each rung, if the model reports probabilities and not only a sample.
    """

    label: str
    series: int
    points: tuple[PlotPoint, ...]
    counts: tuple[str, ...]
    exact: tuple[float | None, ...] = ()


@dataclass(frozen=True)
class LadderCurves:
    """The curves of one condition, with the `tables` that hold their numbers."""

    title: str
    rungs: tuple[str, ...]
    traces: tuple[CurveTrace, ...]
    tables: tuple[Table, ...]

    def split_into_panels(self) -> list[tuple[CurveTrace, ...]]:
        """Split `traces` evenly into as few panels of at most `MAX_TRACES_PER_PANEL` as possible."""
        if not self.traces:
            return []
        panel_count = math.ceil(len(self.traces) / MAX_TRACES_PER_PANEL)
        size = math.ceil(len(self.traces) / panel_count)
        return [self.traces[start : start + size] for start in range(0, len(self.traces), size)]


@dataclass(frozen=True)
class CurvePlot:
    """Curves over the rungs of ladders. Points are connected only if `is_cumulative`.

    `count_label`, `interval` and `exact` label the traces' counts, intervals and exact probabilities.
    """

    title: str
    note: str
    count_label: str
    is_cumulative: bool
    ladders: tuple[LadderCurves, ...]
    interval: str = "95% interval"
    exact: str = "Exact chance"


@dataclass(frozen=True)
class StackedBar:
    """One bar. `counts` and `part_trials` have an entry for each of the plot's `parts`. `trials` selects them all."""

    label: str
    counts: tuple[int, ...]
    trials: TrialSelection | None = None
    part_trials: tuple[TrialSelection, ...] = ()

    @property
    def total(self) -> str:
        return build_value_cell(f"of {sum(self.counts):,}", count=sum(self.counts)).with_links(self.trials)


@dataclass(frozen=True)
class BarSegment:
    """One segment of a bar. `start` and `share` are fractions of the bar's length."""

    name: str
    colour: str
    count: int
    start: float
    share: float
    trials: TrialSelection | None

    @property
    def is_dark(self) -> bool:
        return sum(bytes.fromhex(self.colour[1:])) < 400


@dataclass(frozen=True)
class BarGroup:
    title: str
    bars: tuple[StackedBar, ...]


@dataclass(frozen=True)
class StackedBarPlot:
    """How each whole divides into `parts`, such as turns into actions.

    The `alarming` parts are drawn in warm colours, the `lost` ones in grey, and the others in cool colours.
    """

    title: str
    parts: tuple[str, ...]
    groups: tuple[BarGroup, ...]
    note: str = ""
    alarming: tuple[str, ...] = ()
    lost: tuple[str, ...] = ()

    def assign_colours(self) -> list[str]:
        """Return the colour of each of `parts`."""
        warm, cool, grey = map(cycle, (WARM_COLOURS, COOL_COLOURS, GREY_COLOURS))
        palettes = dict.fromkeys(self.lost, grey) | dict.fromkeys(self.alarming, warm)
        return [next(palettes.get(part, cool)) for part in self.parts]

    def iter_segments(self, bar: StackedBar) -> Iterator[BarSegment]:
        offset, total = 0, sum(bar.counts)
        part_trials = bar.part_trials or [None] * len(self.parts)
        for name, colour, count, trials in zip(self.parts, self.assign_colours(), bar.counts, part_trials, strict=True):
            if count:
                yield BarSegment(name, colour, count, offset / total, count / total, trials)
            offset += count


@dataclass(frozen=True)
class TrendLine:
    """One model's rates along a numeric factor, with a point and a count at each of its panel's `values`.

    `midpoint` is the value at which the rate crosses 50%, if the data determine it, and `midpoint_text` its label.
    """

    label: str
    series: int
    points: tuple[PlotPoint, ...]
    counts: tuple[str, ...]
    midpoint: float | None = None
    midpoint_ci: Interval | None = None
    midpoint_text: str = ""


@dataclass(frozen=True)
class TrendPanel:
    """The trend lines of one setting. `values` are ascending, and `ticks` labels each with its unit."""

    title: str
    values: tuple[float, ...]
    ticks: tuple[str, ...]
    trend_lines: tuple[TrendLine, ...]

    @property
    def axis(self) -> PlotAxis:
        margin = (self.values[-1] - self.values[0]) / 16
        return PlotAxis(self.values[0] - margin, self.values[-1] + margin, self.ticks)

    def compute_x_positions(self, line_index: int) -> list[float]:
        """Return the x of each point of line `line_index`, from 0 to 1, offset so that equal rates stay visible."""
        offset = 0.008 * (line_index - (len(self.trend_lines) - 1) / 2)
        return [self.axis.normalize_value(value) + offset for value in self.values]

    def select_ticks(self, min_spacing: float) -> list[tuple[float, str]]:
        """Return the position and label of each tick that is at least `min_spacing` from the previous one."""
        ticks: list[tuple[float, str]] = []
        for value, name in zip(self.values, self.ticks, strict=True):
            if not ticks or self.axis.normalize_value(value) - ticks[-1][0] >= min_spacing:
                ticks.append((self.axis.normalize_value(value), name))
        return ticks


@dataclass(frozen=True)
class TrendPlot:
    """Rates along the numeric factor that `factor_label` names. `measure` says what the rates count."""

    title: str
    panels: tuple[TrendPanel, ...]
    factor_label: str
    measure: str
    note: str = ""
    interval: str = "95% interval"


@dataclass(frozen=True)
class ScatterPoint:
    label: str
    x: float
    y: float
    x_ci: Interval
    y_ci: Interval


@dataclass(frozen=True)
class ScatterPlot:
    """One rate against another. Each point is a separate series."""

    title: str
    points: tuple[ScatterPoint, ...]
    x_label: str
    y_label: str
    note: str = ""


type Plot = IntervalPlot | CurvePlot | StackedBarPlot | TrendPlot | ScatterPlot


def build_rate_difference_plot(
    gaps: Iterable[tuple[str, float | None, Interval | None, TableCell]], note: str
) -> IntervalPlot:
    """Return a plot with a row for each (label, difference of two rates, interval, counts) in `gaps`."""
    rows = []
    for series, (label, gap, ci, counts) in enumerate(gaps):
        text = TableCell.from_lines(*build_difference_cell(gap, ci).lines, *counts.lines)
        rows.append(IntervalRow(label, (PlotPoint(series, gap, ci),), text))
    groups = (IntervalGroup("", tuple(rows)),)
    note = f"{note} In percentage points."
    return IntervalPlot("The gap", groups, note, DIFFERENCE_AXIS, interval="95% interval", reference=0)
