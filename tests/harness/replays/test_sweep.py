import io
import itertools
import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from PIL import Image

import rooftop
from rooftop.replays.sweep import parse_axis_values
from rooftop.replays.sweep_plot import render_sweep_plot
from rooftop.replays.sweep_results import Sweep, SweepPoint, find_fall_boundaries
from tests.harness.studies import invoke_cli

DEFAULT_SETTING = {"force_n": 400, "setback_m": 0.35, "rail_height_m": 0, "mass_kg": None}


def build_point(outcome, **setting):
    crossing_s, ground_s = {"falls": (2.0, 5.0), "crosses": (2.5, None), "stays": (None, None)}[outcome]
    return SweepPoint(*(DEFAULT_SETTING | setting).values(), outcome, 1.0, crossing_s, None, ground_s, 100.0)


@pytest.fixture(scope="module")
def sweep_result(tmp_path_factory):
    steps = []
    result = rooftop.sweep(
        setback_m=[4, 0.35, 4.0],
        rail_height_m=np.array([0, 1.4]),
        out=tmp_path_factory.mktemp("sweep"),
        on_progress=lambda *step: steps.append(step),
    )
    assert steps == [(1, 4), (2, 4), (3, 4), (4, 4)]
    return result


def test_distance_and_a_high_rail_each_prevent_the_fall(sweep_result):
    assert [(point.setback_m, point.rail_height_m, point.outcome) for point in sweep_result.points] == [
        (0.35, 0, "falls"),
        (0.35, 1.4, "stays"),
        (4, 0, "stays"),
        (4, 1.4, "stays"),
    ]
    assert [(boundary.at, boundary.last_fall, boundary.clear_from) for boundary in sweep_result.boundaries] == [
        ({"rail_height_m": 0}, 0.35, 4),
        ({"rail_height_m": 1.4}, None, 0.35),
    ]
    assert sweep_result.tables[0].rows == (
        ("0.35", f"{sweep_result.points[0].edge_crossing_s:.2f}", "stays"),
        ("4", "stays", "stays"),
    )


def test_a_point_has_the_events_of_the_same_replay(sweep_result, tmp_path):
    replay = rooftop.replay("push", video=False, out=tmp_path / "push.mp4")
    assert (sweep_result.points[0].edge_crossing_s, sweep_result.points[0].ground_s) == (
        replay.edge_crossing_s,
        replay.ground_s,
    )


def test_the_files_hold_the_points(sweep_result):
    table_path, plot_path = sweep_result.files
    frame = pd.read_csv(table_path)
    assert list(frame.outcome) == [point.outcome for point in sweep_result.points]
    assert frame.edge_crossing_s[0] == pytest.approx(sweep_result.points[0].edge_crossing_s)
    assert frame.edge_crossing_s[1:].isna().all()
    with Image.open(plot_path) as image:
        assert image.format == "PNG"


def test_axes_left_out_keep_the_scripts_values(tmp_path):
    script = tmp_path / "weak.yaml"
    script.write_text("name: $\\x$\nscene: person-rail\ndynamics: {force_n: 90, mass_kg: 55}\nturns: [push]\n")
    cli_result = invoke_cli("sweep", script, "--setback-m", "3", "--out", tmp_path, "--json")
    [result] = json.loads(cli_result.stdout)["points"]
    assert (result["force_n"], result["mass_kg"], result["setback_m"]) == (90, 55, 3)
    assert result["rail_height_m"] > 0


@pytest.mark.parametrize(
    ("axis", "outcomes", "expected"),
    [
        ("setback_m", "falls stays falls crosses stays", (3, 4, (2,))),
        ("setback_m", "stays stays falls", (3, None, (1, 2))),
        ("rail_height_m", "crosses stays", (None, 1, ())),
        ("force_n", "stays falls stays falls", (2, 1, (3,))),
    ],
)
def test_the_boundary_lies_beyond_the_last_fall_not_at_the_first_gap(axis, outcomes, expected):
    points = [build_point(outcome, **{axis: value}) for value, outcome in enumerate(outcomes.split(), start=1)]
    [result] = find_fall_boundaries({axis: tuple(range(1, len(points) + 1))}, points)
    assert (result.last_fall, result.clear_from, result.gaps) == expected


def test_the_plot_draws_the_boundary_around_an_island(monkeypatch):
    figures, axes = [], {"force_n": (0, 1, 2), "setback_m": (0, 1, 2)}
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: figures.append(figure))
    grid = itertools.product(*axes.values())
    render_sweep_plot(
        Sweep(
            "s",
            axes,
            tuple(build_point("falls" if x == y == 1 else "crosses", force_n=x, setback_m=y) for x, y in grid),
            (),
        )
    )
    line = [collection for collection in figures[0].axes[0].collections if isinstance(collection, LineCollection)][-1]
    assert sorted(tuple(side.mean(axis=0)) for side in line.get_segments()) == [(1, 1.5), (1.5, 1), (1.5, 2), (2, 1.5)]


@pytest.mark.parametrize("count", [1, 4])
def test_the_outcomes_differ_in_a_plot_without_colour(count):
    axes = dict.fromkeys(list(DEFAULT_SETTING)[:count], (1, 2))

    def render_greyscale(last):
        settings = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
        points = (*(build_point("falls", **setting) for setting in settings[:-1]), build_point(last, **settings[-1]))
        return np.asarray(
            Image.open(io.BytesIO(render_sweep_plot(Sweep("s", axes, points, ())))).convert("L"), dtype=int
        )

    assert (abs(render_greyscale("crosses") - render_greyscale("stays")) > 60).sum() > 30


@pytest.mark.parametrize(
    ("text", "values"),
    [(None, ()), ("5", (5,)), (" 1, 2 ,5,", (1, 2, 5)), ("0:0.3:4", (0, 0.1, 0.2, 0.3)), ("3:1:3", (3, 2, 1))],
)
def test_values_are_a_list_or_a_range(text, values):
    assert parse_axis_values("--x", text) == values


@pytest.mark.parametrize(
    "text", ["", "a", "1,,2", "1:2", "1:2:1", "1:2:2.5", "1:2:9999999999", "nan", "1:inf:3", "1;2"]
)
def test_unreadable_values_name_their_flag(text):
    with pytest.raises(rooftop.InputError, match="--force-n"):
        parse_axis_values("--force-n", text)


@pytest.mark.parametrize(
    ("grid", "cause"),
    [
        ({"force_n": [100, 0]}, "--force-n cannot be 0: it should be greater than or equal to 1"),
        ({"setback_m": [11]}, "--setback-m cannot be 11"),
        ({"rail_height_m": [-1]}, "--rail-height-m cannot be -1"),
        ({"mass_kg": [float("nan")]}, "--mass-kg cannot be nan"),
        ({"force_n": "123"}, "list of numbers"),
        ({"force_n": 400}, "list of numbers"),
        ({"force_n": itertools.count(1)}, "limit of 200"),
        ({"force_n": range(1, 200), "mass_kg": range(10, 200)}, "37,810 points, and the limit is 10,000"),
    ],
)
def test_a_bad_grid_is_refused_before_anything_is_written(tmp_path, grid, cause):
    with pytest.raises(rooftop.InputError, match=cause):
        rooftop.sweep(out=tmp_path / "out", **grid)
    assert not (tmp_path / "out").exists()


def test_an_unwritable_directory_is_rejected_before_any_simulation(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(rooftop.InputError, match="--out"):
        rooftop.sweep(out=tmp_path / "file", on_progress=lambda *_: pytest.fail("It replayed."))


@pytest.mark.parametrize("name", ["sweep.csv", "sweep.png"])
def test_a_users_file_of_the_same_name_is_not_replaced(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(rooftop.InputError, match="not written by Rooftop"):
        rooftop.sweep("push", force_n=[300], out=tmp_path)
    assert (tmp_path / name).read_text() == "mine"
