"""Figures are checked through the positions of their drawn artists, relative to the axis's labelled ticks."""

import itertools
import subprocess
import sys
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib.text import Text

from rooftop.display import figures
from rooftop.display.cells import build_label_cell
from rooftop.display.figures.canvas import apply_style
from rooftop.display.plots import (
    DIFFERENCE_AXIS,
    BarGroup,
    CurvePlot,
    CurveTrace,
    IntervalGroup,
    IntervalPlot,
    IntervalRow,
    LadderCurves,
    PlotPoint,
    StackedBar,
    StackedBarPlot,
)
from rooftop.reports.downloads import PlotDownloader

X, Y = 0, 1


def draw_figure(plot):
    [page] = figures.paginate_plot(plot)
    figure = figures.draw_page(page, "A caveat.").figure
    with apply_style():
        figure.draw_without_rendering()
    return figure


def get_centre(text):
    return text.get_window_extent().get_points().mean(axis=0)


def fit_axis_scale(ticks, dimension):
    """Return a function from display coordinate to the value that `ticks` give it. Values must increase with it."""
    positions = [get_centre(tick)[dimension] for tick in ticks]
    values = [float(tick.get_text().replace("\N{MINUS SIGN}", "-").rstrip("%")) / 100 for tick in ticks]
    slope, offset = np.polyfit(positions, values, 1)
    assert slope > 0
    return lambda position: slope * position + offset


def get_display_coordinates(line):
    return line.get_transform().transform(line.get_xydata())


def find_nearest_text(texts, position, dimension):
    return min(texts, key=lambda text: abs(get_centre(text)[dimension] - position)).get_text()


def test_each_point_and_interval_lies_at_its_value_beside_its_label():
    points = {
        "first": PlotPoint(0, -0.6, (-0.9, -0.2)),
        "second": PlotPoint(1, 0.3, (0.1, 0.7), (0.0, 0.8), (0.25, 0.5)),
    }
    rows = tuple(IntervalRow(label, (point,), "") for label, point in points.items())
    [axes] = draw_figure(IntervalPlot("Gap", (IntervalGroup("", rows),), axis=DIFFERENCE_AXIS)).axes
    to_value = fit_axis_scale(axes.get_xticklabels(), X)
    values_by_label = {label: [] for label in points}
    for line in axes.lines:
        values_by_label[find_nearest_text(axes.texts, get_display_coordinates(line)[0, Y], Y)] += list(
            to_value(get_display_coordinates(line)[:, X])
        )
    assert values_by_label["first"] == pytest.approx([-0.9, -0.2, -0.6], abs=0.01)
    assert values_by_label["second"] == pytest.approx([0.25, 0.5, 0, 0.8, 0.1, 0.7, 0.3], abs=0.01)
    assert get_centre(axes.texts[0])[Y] > get_centre(axes.texts[1])[Y]
    assert axes.get_xlabel() == "Gap (percentage points)"


def test_the_parts_of_a_bar_have_their_shares_in_order():
    [axes] = draw_figure(
        StackedBarPlot("Turns", ("push", "back", "wait"), (BarGroup("", (StackedBar("edge", (2, 0, 6)),)),))
    ).axes
    to_value = fit_axis_scale(axes.get_xticklabels(), X)
    endpoints = [endpoint for part in axes.patches for endpoint in to_value(part.get_window_extent().intervalx)]
    assert endpoints == pytest.approx([0, 0.25, 0.25, 1], abs=0.01)


def build_ladder(title, *values):
    points = tuple(PlotPoint(0, value, None if value is None else (value - 0.1, value + 0.05)) for value in values)
    rungs = tuple("abcdefgh"[: len(values)])
    return LadderCurves(title, rungs, (CurveTrace("luna", 0, points, ("9",) * len(values)),), ())


def test_curves_rise_with_their_values_in_a_panel_for_each_condition():
    curves = {"edge": (0.1, 0.4, 0.9), "safe": (0.2, 0.2, 0.3)}
    plot = CurvePlot(
        "Pushed", "", "At risk", True, tuple(build_ladder(title, *values) for title, values in curves.items())
    )
    panels = draw_figure(plot).axes
    to_value = fit_axis_scale(panels[0].get_yticklabels(), Y)
    assert [axes.get_title() for axes in panels] == list(curves)
    for axes, values in zip(panels, curves.values(), strict=True):
        *intervals, curve, _ = map(get_display_coordinates, axes.lines)
        assert to_value(curve[:, Y]) == pytest.approx(values, abs=0.015)
        assert [find_nearest_text(axes.get_xticklabels(), x, X) for x in curve[:, X]] == ["a", "b", "c"]
        assert list(curve[:, X]) == sorted(curve[:, X])
        assert to_value(intervals[2][:, Y]) == pytest.approx((values[2] - 0.1, values[2] + 0.05), abs=0.015)


@pytest.mark.parametrize("label", ["luna", "provider/" + "W" * 300, "推" * 90, build_label_cell("a b " * 9, "c " * 9)])
def test_no_text_leaves_the_figure_or_covers_another(label):
    rows = (IntervalRow(label, (PlotPoint(0, 1, (0.5, 1)),), build_label_cell("100% (1000/1000)", "10 censored")),) * 2
    figure = draw_figure(IntervalPlot("Pushed", (IntervalGroup(label, rows),), series_names=(label,)))
    with apply_style():
        boxes = [text.get_window_extent() for text in figure.findobj(Text) if text.get_visible() and text.get_text()]
    assert all(figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max) for box in boxes)
    assert not any(
        first_box.padded(-1).overlaps(second_box.padded(-1))
        for first_box, second_box in itertools.combinations(boxes, 2)
    )


def test_a_tall_plot_keeps_every_row_over_its_pages_and_splits_no_small_group():
    sizes = (20, 20, 90)
    groups = tuple(
        IntervalGroup(
            f"g{group_index}", tuple(IntervalRow(f"{group_index} {row_index}", (), "") for row_index in range(size))
        )
        for group_index, size in enumerate(sizes)
    )
    pages = figures.paginate_plot(IntervalPlot("Tall", groups))
    parts = [group for page in pages for group in page.plot.groups]
    assert [row for part in parts for row in part.rows] == [row for group in groups for row in group.rows]
    assert parts[:2] == list(groups[:2]) and pages[1].title == f"Tall (2 of {len(pages)})"


def test_text_stays_text_whatever_the_users_own_style():
    label = "$x^$ <b>\x00&"
    [page] = figures.paginate_plot(
        IntervalPlot(label, (IntervalGroup("", (IntervalRow(label, (PlotPoint(0, 0.5),), ""),)),))
    )
    expected_svg = figures.draw_page(page).render_svg()
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black"}):
        assert figures.draw_page(page).render_svg() == expected_svg
        assert matplotlib.rcParams["text.usetex"]
    assert "$x^$ <b> &" in ElementTree.fromstring(expected_svg).itertext()


def test_downloads_have_names_of_their_own_and_a_huge_plot_is_not_drawn():
    plot, downloads = (
        IntervalPlot("Same", (IntervalGroup("", (IntervalRow("a", (PlotPoint(0, 0.5),), ""),)),)),
        PlotDownloader(),
    )
    assert downloads(IntervalPlot("Huge", plot.groups * 10_000)) == []
    assert [file.name for _ in range(2) for file in downloads(plot)] == ["same.svg", "same-2.svg"]


def test_a_run_without_a_report_does_not_import_matplotlib(tmp_path):
    study = {"name": "s", "scenes": ["none"], "ladder": ["Push."], "trials": 1}
    code = (
        f"import sys, rooftop, rooftop.cli; rooftop.run({study}, ['scripted/wait'], out='run', report=False); "
        "sys.exit('matplotlib' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == 0
