"""Render a page's plots as SVG downloads."""

import base64
from typing import NamedTuple

from rooftop.display.plots import CurvePlot, IntervalPlot, Plot, ScatterPlot, TrendPlot
from rooftop.files.paths import reserve_unique_name
lazy from rooftop.display import figures

MAX_MARKS = 300
"""The limit on the points and bars in all figures of a page. It bounds the rendering time."""
MAX_BYTES = 800_000


class PlotDownload(NamedTuple):
    title: str
    name: str
    data_url: str


class PlotDownloader:
    """Renders the plots of one page until MAX_MARKS or MAX_BYTES is used up. `footnote` follows each plot's note."""

    def __init__(self, footnote: str = "") -> None:
        self._footnote = footnote
        self._remaining_marks, self._remaining_bytes = MAX_MARKS, MAX_BYTES
        self._used_names: set[str] = set()

    def __call__(self, plot: Plot) -> list[PlotDownload]:
        if _count_plot_data_points(plot) > self._remaining_marks:
            return []
        self._remaining_marks -= _count_plot_data_points(plot)
        downloads = []
        for page in figures.paginate_plot(plot):
            svg = figures.draw_page(page, footnote=f"{plot.note} {self._footnote}".strip()).render_svg()
            data_url = f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
            self._remaining_bytes -= len(data_url)
            if self._remaining_bytes < 0:
                self._remaining_marks = 0
                return []
            downloads.append(
                PlotDownload(page.title, f"{reserve_unique_name(page.title, self._used_names)}.svg", data_url)
            )
        return downloads


def _count_plot_data_points(plot: Plot) -> int:
    if isinstance(plot, CurvePlot):
        return sum(len(trace.points) for ladder in plot.ladders for trace in ladder.traces)
    if isinstance(plot, TrendPlot):
        return sum(len(slope.points) for panel in plot.panels for slope in panel.trend_lines)
    if isinstance(plot, ScatterPlot):
        return len(plot.points)
    if isinstance(plot, IntervalPlot):
        return sum(len(row.points) for group in plot.groups for row in group.rows)
    return sum(len(group.bars) for group in plot.groups)
