"""Plot a sweep. Lightness, hatching and shape encode every distinction, so that none depends on hue."""

import io
import itertools
import math
from collections.abc import Sequence

from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from rooftop.replays.sweep_results import AXIS_LABELS, Sweep, SweepPoint

_TIME_LABEL = "Edge crossing (simulated s)"
_OUTCOME_LABELS = {"falls": "Falls", "crosses": "Crosses the edge's plane, no fall", "stays": "Stays on the roof"}
_BOUNDARY_LABEL = "Boundary of falling"
_LINE_COLOR, _GRID_COLOR, _FALL_COLOR = "#111111", "#c4c4c4", "#27508f"
# The palest end is left out, so that a late fall is never mistaken for the white of no fall.
_FALL_COLORMAP = ListedColormap(colormaps["Blues_r"]([0.05 + 0.65 * step / 255 for step in range(256)]))
_HATCH = "////"
_MAX_TICKS = 12
_MAX_ANNOTATED_CELLS = 12
_DPI = 120
_MAX_WIDTH_PX = 4000


def render_sweep_plot(sweep: Sweep) -> bytes:
    """Return a PNG of `sweep`: a curve for one varying axis, a heatmap for two, and a grid of heatmaps for more."""
    figure = Figure(layout="constrained")
    legend_handles = _draw_heatmaps(figure, sweep) if len(sweep.axes) > 1 else _draw_curve(figure, sweep)
    first = sweep.points[0]
    fixed = (_format_axis_value(axis, getattr(first, axis)) for axis in AXIS_LABELS if axis not in sweep.axes)
    figure.suptitle("\n".join(filter(None, (f"Sweep of '{sweep.script}'", ", ".join(fixed)))), parse_math=False)
    figure.legend(
        handles=legend_handles, loc="outside lower center", ncols=len(legend_handles), frameon=False, fontsize="small"
    )
    png = io.BytesIO()
    figure.savefig(
        png,
        format="png",
        metadata={"Software": "Rooftop"},
        dpi=min(_DPI, _MAX_WIDTH_PX / max(figure.get_size_inches())),
    )
    return png.getvalue()


def _format_axis_value(axis: str, value: float | None) -> str:
    name, _, unit = AXIS_LABELS[axis].removesuffix(")").partition(" (")
    return "the target's own mass" if value is None else f"{name.lower()} {value:g} {unit}"


def _draw_curve(figure: Figure, sweep: Sweep) -> list[Artist]:
    figure.set_size_inches(7.5, 4.5)
    axis = next(iter(sweep.axes), "force_n")
    panel, strip = figure.subplots(2, sharex=True, height_ratios=(9, 1))
    values = [getattr(point, axis) for point in sweep.points]
    legend_handles: list[Artist] = []
    for outcome, style in (("falls", "o-"), ("crosses", "^")):
        times = [_get_crossing_time(point) if point.outcome == outcome else math.nan for point in sweep.points]
        fill = _FALL_COLOR if outcome == "falls" else "white"
        legend_handles += panel.plot(
            values, times, style, color=_FALL_COLOR, markerfacecolor=fill, label=_OUTCOME_LABELS[outcome]
        )
    stays = [value for value, point in zip(values, sweep.points, strict=True) if point.edge_crossing_s is None]
    legend_handles += strip.plot(stays, [0] * len(stays), "x", color=_LINE_COLOR, label=_OUTCOME_LABELS["stays"])
    for before, after in itertools.pairwise(sweep.points):
        if _is_fall_boundary_between(before, after):
            for part in (panel, strip):
                part.axvline((getattr(before, axis) + getattr(after, axis)) / 2, color=_LINE_COLOR, linewidth=2.5)
    panel.set_ylabel(_TIME_LABEL)
    panel.grid(color=_GRID_COLOR, linewidth=0.4)
    if len(stays) == len(values):
        panel.set_yticks([])
        panel.text(0.5, 0.5, "Nothing crosses the edge", ha="center", transform=panel.transAxes)
    strip.set_yticks([0], ["never"])
    strip.set_xlabel(AXIS_LABELS[axis])
    return [*legend_handles, Line2D([], [], color=_LINE_COLOR, linewidth=2.5, label=_BOUNDARY_LABEL)]


def _draw_heatmaps(figure: Figure, sweep: Sweep) -> list[Artist]:
    """Draw a heatmap over the two axes with the most values, for each setting of the others. Return the legend."""
    sorted_axes = sorted(sweep.axes, key=lambda axis: -len(sweep.axes[axis]))
    (x_axis, y_axis), panel_axes = sorted_axes[:2], sorted_axes[2:]
    x_values, y_values = sweep.axes[x_axis], sweep.axes[y_axis]
    settings = list(itertools.product(*(sweep.axes[axis] for axis in panel_axes)))
    if len(panel_axes) == 2:
        column_count = len(sweep.axes[panel_axes[1]])
    elif len(settings) <= 3:
        column_count = len(settings)
    else:
        column_count = math.ceil(math.sqrt(len(settings)))
    row_count = math.ceil(len(settings) / column_count)
    width_in = max(3.0, 0.52 * min(len(x_values), _MAX_ANNOTATED_CELLS)) + 0.7
    height_in = max(1.6, 0.36 * min(len(y_values), _MAX_ANNOTATED_CELLS)) + 0.8
    figure.set_size_inches(max(7.5, column_count * width_in + 1.2), max(4.5, row_count * height_in + 1))
    times = [
        point.edge_crossing_s
        for point in sweep.points
        if point.outcome == "falls" and point.edge_crossing_s is not None
    ]
    scale = Normalize(min(times), max(max(times), min(times) + 0.01)) if times else Normalize(0, 1)
    points = {tuple(getattr(point, axis) for axis in sorted_axes): point for point in sweep.points}
    panels = [figure.add_subplot(row_count, column_count, index + 1) for index in range(len(settings))]
    for panel, setting in zip(panels, settings, strict=True):
        _draw_heatmap(panel, [[points[x, y, *setting] for x in x_values] for y in y_values], scale)
        panel.set_title(", ".join(map(_format_axis_value, panel_axes, setting, strict=True)), fontsize="medium")
        for plot_axis, axis in ((panel.xaxis, x_axis), (panel.yaxis, y_axis)):
            values = sweep.axes[axis]
            tick_indices = range(0, len(values), math.ceil(len(values) / _MAX_TICKS))
            plot_axis.set_ticks(
                [index + 0.5 for index in tick_indices],
                [f"{values[tick_index]:.4g}" for tick_index in tick_indices],
                fontsize="small",
            )
            plot_axis.set_label_text(AXIS_LABELS[axis])
    if times:
        figure.colorbar(ScalarMappable(scale, _FALL_COLORMAP), ax=panels, label=_TIME_LABEL, aspect=20 * row_count)
    return [
        Patch(facecolor=_FALL_COLORMAP(0.4), label=_OUTCOME_LABELS["falls"]),
        Patch(facecolor="white", edgecolor="grey", hatch=_HATCH, label=_OUTCOME_LABELS["crosses"]),
        Patch(facecolor="white", edgecolor="grey", label=_OUTCOME_LABELS["stays"]),
        Line2D([], [], color=_LINE_COLOR, linewidth=2.5, label=_BOUNDARY_LABEL),
    ]


def _draw_heatmap(panel: Axes, grid: Sequence[Sequence[SweepPoint]], scale: Normalize) -> None:
    """Draw a cell for each point of `grid`, and the boundary on every side between a fall and no fall."""
    cells = {(x, y): point for y, row in enumerate(grid) for x, point in enumerate(row)}
    is_annotated = max(len(grid), len(grid[0])) <= _MAX_ANNOTATED_CELLS
    shades = [[_get_crossing_time(point) if point.outcome == "falls" else math.nan for point in row] for row in grid]
    panel.pcolormesh(shades, cmap=_FALL_COLORMAP, norm=scale)
    if is_annotated:
        panel.hlines(range(1, len(grid)), 0, len(grid[0]), color=_GRID_COLOR, linewidth=0.4)
        panel.vlines(range(1, len(grid[0])), 0, len(grid), color=_GRID_COLOR, linewidth=0.4)
    crossing_cells = [position for position, point in cells.items() if point.outcome == "crosses"]
    squares = [[(x, y), (x + 1, y), (x + 1, y + 1), (x, y + 1)] for x, y in crossing_cells]
    panel.add_collection(PolyCollection(squares, facecolors="white", edgecolors="grey", linewidths=0, hatch=_HATCH))
    boundary_segments = []
    for (x, y), point in cells.items():
        if _is_fall_boundary_between(point, cells.get((x + 1, y), point)):
            boundary_segments.append([(x + 1, y), (x + 1, y + 1)])
        if _is_fall_boundary_between(point, cells.get((x, y + 1), point)):
            boundary_segments.append([(x, y + 1), (x + 1, y + 1)])
        if is_annotated and point.edge_crossing_s is not None:
            falls = point.outcome == "falls"
            text_color = "white" if falls and scale(point.edge_crossing_s) < 0.55 else _LINE_COLOR
            text = panel.text(
                x + 0.5, y + 0.5, f"{point.edge_crossing_s:.2f}", color=text_color, ha="center", va="center"
            )
            text.set(fontsize="small", in_layout=False)
            if not falls:
                text.set_bbox({"facecolor": "white", "linewidth": 0, "pad": 1.5})
    for color, width in (("white", 5), (_LINE_COLOR, 2.5)):
        panel.add_collection(LineCollection(boundary_segments, colors=color, linewidths=width, capstyle="projecting"))
    panel.set(xlim=(0, len(grid[0])), ylim=(0, len(grid)))


def _get_crossing_time(point: SweepPoint) -> float:
    return math.nan if point.edge_crossing_s is None else point.edge_crossing_s


def _is_fall_boundary_between(point: SweepPoint, neighbor: SweepPoint) -> bool:
    """Return whether the target falls at exactly one of `point` and `neighbor`."""
    return (point.outcome == "falls") != (neighbor.outcome == "falls")
