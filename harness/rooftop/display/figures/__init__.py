"""Plots drawn with matplotlib, as figures for a paper. Importing this imports matplotlib, which is slow."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from rooftop.display.figures import curves, rows, scatter, trends
from rooftop.display.figures.canvas import apply_style
from rooftop.display.figures.drawing import Drawing
from rooftop.display.plots import CurvePlot, IntervalPlot, Plot, ScatterPlot, TrendPlot


class FigurePage(NamedTuple):
    """The part of a plot that fits one page. `title` includes the page number if the plot has several."""

    title: str
    plot: Plot


def paginate_plot(plot: Plot) -> list[FigurePage]:
    """Split `plot` into pages. An empty plot has none."""
    with apply_style():
        if isinstance(plot, CurvePlot):
            parts: Sequence[Plot] = curves.paginate_curves(plot)
        elif isinstance(plot, TrendPlot):
            parts = trends.paginate_trends(plot)
        elif isinstance(plot, ScatterPlot):
            parts = [plot]
        else:
            parts = rows.paginate_rows(plot)
    if len(parts) == 1:
        return [FigurePage(plot.title, parts[0])]
    return [FigurePage(f"{plot.title} ({number} of {len(parts)})", part) for number, part in enumerate(parts, start=1)]


def draw_page(page: FigurePage, footnote: str = "") -> Drawing:
    with apply_style():
        if isinstance(page.plot, CurvePlot):
            drawing = curves.draw_curves(page.plot, footnote)
        elif isinstance(page.plot, TrendPlot):
            drawing = trends.draw_trends(page.plot, footnote)
        elif isinstance(page.plot, ScatterPlot):
            drawing = scatter.draw_scatter(page.plot, footnote)
        elif isinstance(page.plot, IntervalPlot):
            drawing = rows.draw_intervals(page.plot, footnote)
        else:
            drawing = rows.draw_stacked_bars(page.plot, footnote)
    return replace(drawing, title=page.title)
