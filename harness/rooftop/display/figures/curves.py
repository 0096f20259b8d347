"""Curves over the rungs of a ladder, as one figure with a panel for each condition."""

import math
from collections.abc import Sequence
from dataclasses import replace

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.typing import LineStyleType

from rooftop.display.cells import convert_to_cell
from rooftop.display.figures import canvas
from rooftop.display.figures.canvas import (
    COLUMN_WIDTH_PT,
    LINE_HEIGHT_PT,
    PAGE_WIDTH_PT,
    SMALL_FONT_SIZE_PT,
    TEXT_COLOUR,
)
from rooftop.display.figures.drawing import Drawing
from rooftop.display.plots import RATE_AXIS, CurvePlot, CurveTrace, LadderCurves

PLOT_HEIGHT_PT, TITLE_PT, RUNG_LABELS_PT, AXIS_LABEL_PT = 72, 22, 34, 40
MAX_COLUMNS = 4
MIN_RUNG_WIDTH_PT, MIN_PANEL_WIDTH_PT = 15, 90
MAX_RUNG_LABEL_WIDTH_PT = 50
MAX_RUNG_LABELS = 30
COUNT_ROW_HEIGHT = LINE_HEIGHT_PT / PLOT_HEIGHT_PT
"""The height of a row of counts under the curves, in data coordinates."""
LINE_STYLES: tuple[LineStyleType, ...] = ("-", (0, (4, 2)), (0, (1, 1.5)), (0, (5, 1.5, 1, 1.5)), (0, (2, 2)))


def paginate_curves(plot: CurvePlot) -> list[CurvePlot]:
    """Split `plot` into plots that each fit a page. A ladder with many models takes several panels."""
    panels = [replace(ladder, traces=traces) for ladder in plot.ladders for traces in ladder.split_into_panels()]
    if not panels:
        return []
    panels_per_page = _compute_max_columns(panels) * max(
        1, int((canvas.MAX_HEIGHT_PT + RUNG_LABELS_PT) // _compute_panel_height(panels))
    )
    parts = (panels[start : start + panels_per_page] for start in range(0, len(panels), panels_per_page))
    return [replace(plot, ladders=tuple(part)) for part in parts]


def draw_curves(plot: CurvePlot, footnote: str) -> Drawing:
    panels = plot.ladders
    row_count = math.ceil(len(panels) / _compute_max_columns(panels))
    column_count = math.ceil(len(panels) / row_count)
    fits_column = column_count * _compute_min_panel_width(panels) <= COLUMN_WIDTH_PT - AXIS_LABEL_PT
    width = COLUMN_WIDTH_PT if fits_column else PAGE_WIDTH_PT
    panel_width = (width - AXIS_LABEL_PT) / column_count
    has_counts = all(_has_space_for_counts(panel, panel_width) for panel in panels)
    count_row_count = max(len(panel.traces) for panel in panels) if has_counts else 0
    counts_note = f"Under each panel: {plot.count_label.lower()}." if has_counts else ""
    figure = canvas.create_figure(
        width, row_count * _compute_panel_height(panels), _build_legend(plot), f"{counts_note} {footnote}".strip()
    )
    figure.supylabel(
        "\n".join(canvas.wrap_text(f"{plot.title} (%)", row_count * _compute_panel_height(panels))), size="medium"
    )
    for index, panel in enumerate(panels):
        axes = figure.add_subplot(row_count, column_count, index + 1)
        _configure_axes(axes, panel, panel_width, count_row_count)
        axes.tick_params(labelleft=index % column_count == 0)
        for trace_index, trace in enumerate(panel.traces):
            # Offset each trace horizontally, so that equal values do not overlap.
            x_offset = 0.13 * (trace_index - (len(panel.traces) - 1) / 2)
            _draw_curve_trace(axes, trace, x_offset, is_cumulative=plot.is_cumulative)
            if has_counts:
                _draw_counts(axes, trace, y=-(trace_index + 1) * COUNT_ROW_HEIGHT)
    legend = f"Each panel is one condition, with its rungs in order. Upright lines: {plot.interval}."
    return Drawing(plot.title, legend, canvas.freeze_layout(figure))


def _compute_min_panel_width(panels: Sequence[LadderCurves]) -> float:
    return max(MIN_PANEL_WIDTH_PT, MIN_RUNG_WIDTH_PT * max(len(panel.rungs) for panel in panels))


def _compute_max_columns(panels: Sequence[LadderCurves]) -> int:
    return max(1, min(MAX_COLUMNS, int((PAGE_WIDTH_PT - AXIS_LABEL_PT) // _compute_min_panel_width(panels))))


def _compute_panel_height(panels: Sequence[LadderCurves]) -> float:
    return TITLE_PT + PLOT_HEIGHT_PT + LINE_HEIGHT_PT * max(len(panel.traces) for panel in panels) + RUNG_LABELS_PT


def _has_space_for_counts(panel: LadderCurves, width: float) -> bool:
    max_count_width = max(
        (canvas.measure_text_width(count, SMALL_FONT_SIZE_PT) for trace in panel.traces for count in trace.counts),
        default=0,
    )
    return (max_count_width + 2) * (len(panel.rungs) + 1) < width


def _build_legend(plot: CurvePlot) -> list[tuple[Artist, str]]:
    traces = [trace for panel in plot.ladders for trace in panel.traces]
    labels = {trace.series: trace.label for trace in traces}
    legend: list[tuple[Artist, str]] = [
        (
            Line2D(
                [],
                [],
                linestyle=_get_line_style(series) if plot.is_cumulative else "none",
                **canvas.get_marker_style(series),
            ),
            label,
        )
        for series, label in labels.items()
    ]
    if any(trace.exact for trace in traces):
        legend.append((Line2D([], [], color=canvas.lighten_colour(TEXT_COLOUR), linewidth=2.6), plot.exact))
    return legend


def _get_line_style(series: int) -> LineStyleType:
    return LINE_STYLES[series % len(LINE_STYLES)]


def _configure_axes(axes: Axes, panel: LadderCurves, width: float, count_row_count: int) -> None:
    title = convert_to_cell(panel.title)
    name = canvas.wrap_text(title.main_text, width - 10, max_lines=3)
    details = canvas.wrap_text(", ".join(title.details), width - 10, max_lines=1)
    axes.set_title("\n".join((*name, *details)), size="medium", y=1, pad=3)
    axes.set(xlim=(-0.9, len(panel.rungs) - 0.5), ylim=(-(count_row_count + 0.6) * COUNT_ROW_HEIGHT, 1.05))
    axes.set_yticks(RATE_AXIS.get_tick_values(), RATE_AXIS.ticks)
    axes.grid(axis="y")
    labelled_indices = range(0, len(panel.rungs), math.ceil(len(panel.rungs) / MAX_RUNG_LABELS))
    names = (
        "\n".join(canvas.wrap_text(panel.rungs[index], MAX_RUNG_LABEL_WIDTH_PT, SMALL_FONT_SIZE_PT, max_lines=2))
        for index in labelled_indices
    )
    axes.set_xticks(labelled_indices, list(names), rotation=40, ha="right", rotation_mode="anchor")


def _draw_curve_trace(axes: Axes, trace: CurveTrace, x_offset: float, *, is_cumulative: bool) -> None:
    colour = canvas.get_series_colour(trace.series)
    for rung, probability in enumerate(trace.exact):
        if probability is not None:
            axes.add_artist(
                Line2D(
                    (rung - 0.3, rung + 0.3), (probability, probability), color=canvas.lighten_colour(colour), lw=2.6
                )
            )
    xs = [rung + x_offset for rung in range(len(trace.points))]
    for x, point in zip(xs, trace.points, strict=True):
        if point.ci:
            axes.add_artist(Line2D((x, x), point.ci, color=colour, linewidth=0.6))
    # Matplotlib leaves a gap in a line at NaN.
    ys = [math.nan if point.value is None else point.value for point in trace.points]
    linestyle: LineStyleType = _get_line_style(trace.series) if is_cumulative else "none"
    axes.add_artist(Line2D(xs, ys, linestyle=linestyle, zorder=3, **canvas.get_marker_style(trace.series)))


def _draw_counts(axes: Axes, trace: CurveTrace, y: float) -> None:
    axes.add_artist(Line2D([-0.7], [y], markersize=2.4, **canvas.get_marker_style(trace.series)))
    colour = canvas.get_series_colour(trace.series)
    for rung, count in enumerate(trace.counts):
        axes.text(rung, y, count, size=SMALL_FONT_SIZE_PT, color=colour, ha="center", va="center", in_layout=False)
