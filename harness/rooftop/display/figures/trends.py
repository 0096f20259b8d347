"""Rates along a numeric factor, as one figure with a panel for each setting."""

import math
from dataclasses import replace

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from rooftop.display.figures import canvas
from rooftop.display.figures.canvas import COLUMN_WIDTH_PT, MUTED_COLOUR, PAGE_WIDTH_PT
from rooftop.display.figures.curves import LINE_STYLES
from rooftop.display.figures.drawing import Drawing
from rooftop.display.plots import RATE_AXIS, TrendLine, TrendPanel, TrendPlot

PANEL_HEIGHT_PT = 135
MAX_COLUMNS, MAX_PANELS = 3, 9
MIN_TICK_SPACING_PT = 22


def paginate_trends(plot: TrendPlot) -> list[TrendPlot]:
    starts = range(0, len(plot.panels), MAX_PANELS)
    return [replace(plot, panels=plot.panels[start : start + MAX_PANELS]) for start in starts]


def draw_trends(plot: TrendPlot, footnote: str) -> Drawing:
    row_count = math.ceil(len(plot.panels) / MAX_COLUMNS)
    column_count = math.ceil(len(plot.panels) / row_count)
    width = COLUMN_WIDTH_PT if column_count == 1 else PAGE_WIDTH_PT
    trend_lines = [trend_line for panel in plot.panels for trend_line in panel.trend_lines]
    labels = {trend_line.series: trend_line.label for trend_line in trend_lines}
    legend: list[tuple[Artist, str]] = [(_create_line([], [], series), label) for series, label in labels.items()]
    figure = canvas.create_figure(width, row_count * PANEL_HEIGHT_PT, legend, footnote)
    for index, panel in enumerate(plot.panels):
        axes = figure.add_subplot(row_count, column_count, index + 1, xlim=(0, 1), ylim=(-0.04, 1.04))
        axes.set_title("\n".join(canvas.wrap_text(panel.title, width / column_count - 30, max_lines=2)), size="medium")
        axes.set_xticks(*zip(*panel.select_ticks(MIN_TICK_SPACING_PT * column_count / width), strict=True))
        axes.set_xlabel(canvas.sanitize_text(plot.factor_label, 60))
        axes.set_yticks(RATE_AXIS.get_tick_values(), RATE_AXIS.ticks)
        axes.set_ylabel("" if index % column_count else "\n".join(canvas.wrap_text(plot.measure, PANEL_HEIGHT_PT - 30)))
        axes.grid(axis="y")
        for line_index, trend_line in enumerate(panel.trend_lines):
            _draw_trend_line(axes, panel, trend_line, panel.compute_x_positions(line_index))
    return Drawing(plot.title, f"Upright lines: {plot.interval}.", canvas.freeze_layout(figure))


def _create_line(xs: list[float], ys: list[float], series: int) -> Line2D:
    return Line2D(xs, ys, linestyle=LINE_STYLES[series % len(LINE_STYLES)], zorder=3, **canvas.get_marker_style(series))


def _draw_trend_line(axes: Axes, panel: TrendPanel, trend_line: TrendLine, x_positions: list[float]) -> None:
    colour = canvas.get_series_colour(trend_line.series)
    if trend_line.midpoint_ci:
        x_interval = [panel.axis.normalize_value(endpoint) for endpoint in trend_line.midpoint_ci]
        axes.add_artist(Line2D(x_interval, (0.5, 0.5), color=canvas.lighten_colour(colour), linewidth=3.6))
    if trend_line.midpoint is not None:
        x = panel.axis.normalize_value(trend_line.midpoint)
        axes.add_artist(Line2D((x, x), (-0.04, 0.5), color=colour, linewidth=0.6, dashes=(2, 2)))
    for x, point in zip(x_positions, trend_line.points, strict=True):
        if point.bounds:
            axes.add_artist(Line2D((x, x), point.bounds, color=MUTED_COLOUR, linewidth=7, dashes=(0.06, 0.14)))
        if point.ci:
            axes.add_artist(Line2D((x, x), point.ci, color=colour, linewidth=0.6))
    # Matplotlib leaves a gap in a line at NaN.
    rates = [math.nan if point.value is None else point.value for point in trend_line.points]
    axes.add_artist(_create_line(x_positions, rates, trend_line.series))
