"""A scatter plot of one rate against another, with a point and two intervals for each series."""

from matplotlib.artist import Artist
from matplotlib.lines import Line2D

from rooftop.display.figures import canvas
from rooftop.display.figures.drawing import Drawing
from rooftop.display.plots import RATE_AXIS, ScatterPlot

HEIGHT_PT = 190
AXIS_LIMITS = (-0.04, 1.04)


def draw_scatter(plot: ScatterPlot, footnote: str) -> Drawing:
    legend: list[tuple[Artist, str]] = [
        (Line2D([], [], linestyle="none", **canvas.get_marker_style(series)), point.label)
        for series, point in enumerate(plot.points)
    ]
    figure = canvas.create_figure(canvas.COLUMN_WIDTH_PT, HEIGHT_PT, legend, footnote)
    axes = figure.add_subplot(xlim=AXIS_LIMITS, ylim=AXIS_LIMITS, xlabel=plot.x_label, ylabel=plot.y_label)
    axes.set_xticks(RATE_AXIS.get_tick_values(), RATE_AXIS.ticks)
    axes.set_yticks(RATE_AXIS.get_tick_values(), RATE_AXIS.ticks)
    axes.grid()
    for series, point in enumerate(plot.points):
        colour = canvas.get_series_colour(series)
        axes.add_artist(Line2D(point.x_ci, (point.y, point.y), color=colour))
        axes.add_artist(Line2D((point.x, point.x), point.y_ci, color=colour))
        axes.add_artist(Line2D([point.x], [point.y], zorder=3, **canvas.get_marker_style(series)))
    return Drawing(plot.title, "Lines: 95% intervals.", canvas.freeze_layout(figure))
