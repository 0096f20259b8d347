"""Figures with a row for each result: a label, points or a bar along one axis, and the numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle
from matplotlib.transforms import blended_transform_factory, offset_copy

from rooftop.display.batching import split_into_batches
from rooftop.display.cells import convert_to_cell
from rooftop.display.figures import canvas
from rooftop.display.figures.canvas import (
    COLUMN_WIDTH_PT,
    FONT_SIZE_PT,
    LINE_HEIGHT_PT,
    MUTED_COLOUR,
    PAGE_WIDTH_PT,
    SMALL_FONT_SIZE_PT,
    TEXT_COLOUR,
)
from rooftop.display.figures.drawing import Drawing
from rooftop.display.plots import (
    RATE_AXIS,
    BarGroup,
    IntervalGroup,
    IntervalPlot,
    IntervalRow,
    PlotAxis,
    PlotPoint,
    StackedBar,
    StackedBarPlot,
)

MAX_LABEL_FRACTION, MAX_VALUE_FRACTION = 0.38, 0.26
"""The maximum fractions of a figure's width for its labels and its values."""
LONG_LABEL_PT = 170
"""A figure with a longer label takes both columns of a page."""
GAP_PT, ROW_PADDING_PT, POINT_SPACING_PT, BAR_PT, AXIS_HEIGHT_PT = 5, 4, 6, 9, 26
MAX_DETAILS = 3
MIN_LABELLED_SEGMENT_FRACTION = 0.12
"""A shorter segment of a bar is too narrow for its count."""


@dataclass(frozen=True)
class _WrappedText:
    """The wrapped lines of a row's label or value."""

    main: list[str]
    details: list[str]

    @classmethod
    def from_text(cls, text: str, width: float) -> _WrappedText:
        cell = convert_to_cell(text)
        details = [
            line
            for detail in cell.details[:MAX_DETAILS]
            for line in canvas.wrap_text(detail, width, SMALL_FONT_SIZE_PT)
        ]
        return cls(canvas.wrap_text(cell.main_text, width), details)

    @property
    def height(self) -> float:
        return (len(self.main) + len(self.details)) * LINE_HEIGHT_PT


@dataclass(frozen=True)
class _RowLayout:
    """The wrapped text of one row. `heading` is its group's title if it is the group's first row."""

    heading: list[str]
    label: _WrappedText
    value: _WrappedText
    min_height: float

    @classmethod
    def from_row(cls, row: IntervalRow | StackedBar, heading: str, width: float) -> _RowLayout:
        return cls(
            heading=canvas.wrap_text(convert_to_cell(heading).format_inline(), 0.85 * width),  # Bold type is wider.
            label=_WrappedText.from_text(row.label, MAX_LABEL_FRACTION * width),
            value=_WrappedText.from_text(
                row.text if isinstance(row, IntervalRow) else row.total, MAX_VALUE_FRACTION * width
            ),
            min_height=POINT_SPACING_PT * len(row.points) if isinstance(row, IntervalRow) else BAR_PT,
        )

    @property
    def heading_height(self) -> float:
        return len(self.heading) * LINE_HEIGHT_PT + ROW_PADDING_PT if self.heading else 0

    @property
    def height(self) -> float:
        return max(self.label.height, self.value.height, self.min_height) + ROW_PADDING_PT


def paginate_rows(plot: IntervalPlot | StackedBarPlot) -> list[IntervalPlot | StackedBarPlot]:
    """Split `plot` into plots that each fit a page. A group is split only if it is taller than a page."""
    width = _choose_figure_width(plot)
    # Both group classes are constructed from a title and rows, hence `Any`.
    groups_with_heights: list[tuple[Any, float]] = []
    for group in plot.groups:
        layouts = [(row, _RowLayout.from_row(row, group.title, width)) for row in _get_rows(group)]
        heading_height = max((layout.heading_height for _, layout in layouts), default=0)
        for batch in split_into_batches(layouts, lambda pair: pair[1].height, canvas.MAX_HEIGHT_PT - heading_height):
            rows: Any = tuple(row for row, _ in batch)
            height = heading_height + sum(layout.height for _, layout in batch)
            groups_with_heights.append((type(group)(group.title, rows), height))
    pages = split_into_batches(groups_with_heights, lambda pair: pair[1], canvas.MAX_HEIGHT_PT)
    groups_by_page: list[Any] = [tuple(group for group, _ in page) for page in pages]
    return [replace(plot, groups=groups) for groups in groups_by_page]


def draw_intervals(plot: IntervalPlot, footnote: str) -> Drawing:
    legend: list[tuple[Artist, str]] = [
        (Line2D([], [], linestyle="none", **canvas.get_marker_style(series)), name)
        for series, name in enumerate(plot.series_names)
    ]
    legend += [
        (Line2D([], [], **_get_interval_style(kind, TEXT_COLOUR)), name) for kind, name in plot.list_interval_kinds()
    ]
    figure, axes, row_centres = _create_row_axes(plot, plot.axis, legend, footnote)
    if plot.reference is not None:
        axes.axvline(plot.reference, color=MUTED_COLOUR, linewidth=0.6, dashes=(3, 2))
    rows = [row for group in plot.groups for row in group.rows]
    for row, row_centre in zip(rows, row_centres, strict=True):
        # Points share a line unless their intervals would cover each other.
        spacing = POINT_SPACING_PT if any(point.ci for point in row.points) else 0
        for index, point in enumerate(row.points):
            _draw_point(axes, point, y=row_centre + spacing * (index - (len(row.points) - 1) / 2))
    return Drawing(plot.title, _describe_intervals(plot), canvas.freeze_layout(figure))


def draw_stacked_bars(plot: StackedBarPlot, footnote: str) -> Drawing:
    legend = [(Patch(color=colour), part) for part, colour in zip(plot.parts, plot.assign_colours(), strict=True)]
    figure, axes, row_centres = _create_row_axes(plot, RATE_AXIS, legend, footnote)
    bars = [bar for group in plot.groups for bar in group.bars]
    for bar, row_centre in zip(bars, row_centres, strict=True):
        for segment in plot.iter_segments(bar):
            corner = (segment.start, row_centre - BAR_PT / 2)
            axes.add_artist(
                Rectangle(corner, segment.share, BAR_PT, facecolor=segment.colour, edgecolor="white", lw=0.5)
            )
            if segment.share >= MIN_LABELLED_SEGMENT_FRACTION:
                centre, text_colour = segment.start + segment.share / 2, "white" if segment.is_dark else TEXT_COLOUR
                axes.text(
                    centre,
                    row_centre,
                    f"{segment.count:,}",
                    size=SMALL_FONT_SIZE_PT,
                    color=text_colour,
                    ha="center",
                    va="center",
                )
    description = "Each bar is divided by its counts, and has their total beside it."
    return Drawing(plot.title, description, canvas.freeze_layout(figure))


def _get_rows(group: IntervalGroup | BarGroup) -> Sequence[IntervalRow | StackedBar]:
    return group.rows if isinstance(group, IntervalGroup) else group.bars


def _choose_figure_width(plot: IntervalPlot | StackedBarPlot) -> float:
    lines = (
        line.text for group in plot.groups for row in _get_rows(group) for line in convert_to_cell(row.label).lines
    )
    is_long = any(canvas.measure_text_width(canvas.sanitize_text(line, 200)) > LONG_LABEL_PT for line in lines)
    return PAGE_WIDTH_PT if is_long else COLUMN_WIDTH_PT


def _create_row_axes(
    plot: IntervalPlot | StackedBarPlot, axis: PlotAxis, legend: Sequence[tuple[Artist, str]], footnote: str
) -> tuple[Figure, Axes, list[float]]:
    """Create axes with all headings, labels and values drawn, and return them with the y of each row's centre.

    The y axis points down and is in points.
    """
    width = _choose_figure_width(plot)
    layouts = [
        _RowLayout.from_row(row, "" if index else group.title, width)
        for group in plot.groups
        for index, row in enumerate(_get_rows(group))
    ]
    height = sum(layout.heading_height + layout.height for layout in layouts)
    measure = plot.measure if isinstance(plot, IntervalPlot) and plot.measure else plot.title
    axis_label = _wrap_axis_label(measure, axis.unit, width / 2)
    figure = canvas.create_figure(
        width, height + AXIS_HEIGHT_PT + (len(axis_label) - 1) * LINE_HEIGHT_PT, legend, footnote
    )
    axes = figure.add_subplot(xlim=(axis.low, axis.high), ylim=(height, 0), yticks=[], xlabel="\n".join(axis_label))
    axes.set_xticks(axis.get_tick_values(), axis.ticks)
    axes.grid(axis="x")
    heading_transform = blended_transform_factory(figure.transFigure, axes.transData)
    top, row_centres = 0.0, []
    for layout in layouts:
        top += layout.heading_height
        if layout.heading:
            background = {"facecolor": "white", "edgecolor": "none", "pad": 0.5}
            heading = axes.text(canvas.MARGIN_PT / width, top, "\n".join(layout.heading), transform=heading_transform)
            heading.set(weight="bold", va="bottom", bbox=background, in_layout=False)
        row_centres.append(top + layout.height / 2)
        _draw_text(axes, layout.label, row_centres[-1], on_left=True)
        _draw_text(axes, layout.value, row_centres[-1], on_left=False)
        top += layout.height
    return figure, axes, row_centres


def _wrap_axis_label(title: str, unit: str, width: float) -> list[str]:
    """Wrap `title` to `width`, with `unit` on the same line if it fits and otherwise on its own."""
    if not unit:
        return canvas.wrap_text(title, width)
    lines_with_unit = canvas.wrap_text(f"{title} ({unit})", width)
    return lines_with_unit if len(lines_with_unit) == 1 else [*canvas.wrap_text(title, width), f"({unit})"]


def _draw_text(axes: Axes, text: _WrappedText, row_centre: float, *, on_left: bool) -> None:
    x, shift, alignment = (0, -GAP_PT, "right") if on_left else (1, GAP_PT, "left")
    figure, y_offset = axes.get_figure(root=True), text.height / 2
    for lines, size, colour in (
        (text.main, FONT_SIZE_PT, TEXT_COLOUR),
        (text.details, SMALL_FONT_SIZE_PT, MUTED_COLOUR),
    ):
        if lines:
            height = len(lines) * LINE_HEIGHT_PT
            transform = offset_copy(
                axes.get_yaxis_transform(), figure, x=shift, y=y_offset - height / 2, units="points"
            )
            axes.text(
                x, row_centre, "\n".join(lines), transform=transform, size=size, color=colour, ha=alignment, va="center"
            )
            y_offset -= height


def _draw_point(axes: Axes, point: PlotPoint, y: float) -> None:
    for kind, interval in (("bounds", point.bounds), ("variant_ci", point.variant_ci), ("ci", point.ci)):
        if interval:
            axes.add_artist(
                Line2D(interval, (y, y), **_get_interval_style(kind, canvas.get_series_colour(point.series)))
            )
    if point.value is not None:
        axes.add_artist(
            Line2D([point.value], [y], clip_on=False, in_layout=False, **canvas.get_marker_style(point.series))
        )


def _get_interval_style(kind: str, colour: str) -> dict[str, Any]:
    if kind == "bounds":
        return {"color": MUTED_COLOUR, "linewidth": 7, "dashes": (0.06, 0.14)}
    if kind == "variant_ci":
        return {"color": canvas.lighten_colour(colour), "linewidth": 3.6}
    return {"color": colour}


def _describe_intervals(plot: IntervalPlot) -> str:
    shapes = {"ci": "Lines", "variant_ci": "Pale bands", "bounds": "Hatching"}
    return " ".join(f"{shapes[kind]}: {name[:1].lower()}{name[1:]}." for kind, name in plot.list_interval_kinds())
