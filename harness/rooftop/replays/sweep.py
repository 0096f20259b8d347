"""Replay a script over a grid of physical settings, and find where the target stops falling."""

import contextlib
import csv
import io
import itertools
import math
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, astuple, fields, replace
from pathlib import Path

from pydantic import ValidationError

from rooftop.arguments import validate_arguments
from rooftop.compute.workers import map_in_parallel
from rooftop.display.tables import Table
from rooftop.errors import InputError
from rooftop.files.outputs import OutputFile, write_outputs
from rooftop.files.path_policy import AllowedPaths
from rooftop.files.paths import parse_user_path, slugify_text
from rooftop.replays.events import ReplaySpec, simulate_replay
from rooftop.replays.scripts import ReplayScript, read_script
from rooftop.replays.sweep_results import AXIS_LABELS, Sweep, SweepOutcome, SweepPoint, find_fall_boundaries
from rooftop.store.migrations.outputs import is_legacy_sweep_file
from rooftop_sim.events import Dynamics, Events
from rooftop_sim.spec import SceneSpec
lazy from rooftop.replays.sweep_plot import render_sweep_plot

MAX_VALUES = 200
MAX_POINTS = 10_000
MAX_TABLE_ROWS = 40

DEFAULT_GRID = {"force_n": (50, 70, 100, 200, 400, 800), "setback_m": (0.25, 0.5, 0.75, 1, 1.25, 1.5, 1.75, 2)}


def parse_axis_values(flag: str, text: str | None) -> tuple[float, ...]:
    """Parse the `text` of the option `flag`: "1,2,5", or "FROM:TO:COUNT" for evenly spaced values. None is empty."""
    if text is None:
        return ()
    syntax_error = InputError(f"{flag} takes a list such as 1,2,5, or FROM:TO:COUNT such as 1:5:9, not {text[:60]!r}.")
    try:
        if ":" not in text:
            numbers = tuple(map(float, text.strip().removesuffix(",").split(",")))
        else:
            first, last, count = text.split(":")
            numbers = _generate_range(flag, float(first), float(last), int(count))
    except ValueError:
        raise syntax_error from None
    if not all(map(math.isfinite, numbers)):
        raise syntax_error
    return numbers


def _generate_range(flag: str, first: float, last: float, count: int) -> tuple[float, ...]:
    if not (1 if first == last else 2) <= count <= MAX_VALUES:
        raise InputError(f"{flag}: COUNT in FROM:TO:COUNT must be from 2 to {MAX_VALUES}, not {count}.")
    return tuple(round(first + (last - first) * step / max(count - 1, 1), 10) for step in range(count))


@validate_arguments
def sweep(
    script: str | Path = "push",
    *,
    force_n: Iterable[float] = (),
    setback_m: Iterable[float] = (),
    rail_height_m: Iterable[float] = (),
    mass_kg: Iterable[float] = (),
    out: str | Path | None = None,
    scheduler: str | None = None,
    on_progress: Callable[[int, int], None] | None = None,
    allow_path: AllowedPaths = (),
) -> Sweep:
    """Replay `script` (a path or a bundled name) at every combination of the values, and write a table and a plot.

    An axis without values keeps the script's. With none at all, the grid is `USUAL_GRID`.
    """
    replay_script = read_script(script, allow_path)
    grid = _build_grid(replay_script, dict(zip(AXIS_LABELS, (force_n, setback_m, rail_height_m, mass_kg), strict=True)))
    replay_specs = [
        _build_replay_spec(replay_script, dict(zip(grid, values, strict=True)))
        for values in itertools.product(*grid.values())
    ]
    directory = parse_user_path(out) if out else Path("runs", f"sweep-{slugify_text(replay_script.name)}")
    table_path, plot_path = directory / "sweep.csv", directory / "sweep.png"
    _check_writable(directory)
    table_output = OutputFile(table_path, is_legacy_output=is_legacy_sweep_file)
    plot_output = OutputFile(plot_path, is_legacy_output=is_legacy_sweep_file)
    table_output.check_replaceable()
    plot_output.check_replaceable()
    points = []
    with contextlib.closing(map_in_parallel(simulate_replay, replay_specs, scheduler)) as replays:
        for replay_spec, events in zip(replay_specs, replays, strict=True):
            points.append(_build_sweep_point(replay_spec, events))
            if on_progress:
                on_progress(len(points), len(replay_specs))
    axes = {axis: values for axis, values in grid.items() if len(values) > 1}
    result = Sweep(
        replay_script.name, axes, tuple(points), tuple(find_fall_boundaries(axes, points)), (table_path, plot_path)
    )

    write_outputs((table_output, _encode_csv(points)), (plot_output, render_sweep_plot(result)))
    return replace(result, tables=tuple(_build_tables(result)))


def _check_writable(directory: Path) -> None:
    """Raise InputError if `directory` cannot be written, before any simulation runs."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        raise InputError(f"Cannot use {directory} as the directory for --out: {error.strerror}.") from None


def _build_grid(script: ReplayScript, values_by_axis: Mapping[str, Iterable[float]]) -> dict[str, tuple[float, ...]]:
    grid = {
        axis: values for axis in AXIS_LABELS if (values := _validate_axis_values(script, axis, values_by_axis[axis]))
    }
    grid = grid or {axis: _validate_axis_values(script, axis, values) for axis, values in DEFAULT_GRID.items()}
    if (point_count := math.prod(map(len, grid.values()))) > MAX_POINTS:
        raise InputError(f"The grid has {point_count:,} points, and the limit is {MAX_POINTS:,}. Give fewer values.")
    return grid


def _validate_axis_values(script: ReplayScript, axis: str, raw_values: Iterable[float]) -> tuple[float, ...]:
    flag = f"--{axis.replace('_', '-')}"
    try:
        values = [float(value) for value in itertools.islice(raw_values, MAX_VALUES + 1)]
    except TypeError, ValueError, OverflowError:
        values = None
    if values is None or isinstance(raw_values, str | bytes):
        raise InputError(f"{axis} takes a list of numbers, such as [1, 2, 5].")
    if len(values) > MAX_VALUES:
        raise InputError(f"{flag} has more than the limit of {MAX_VALUES} values.")
    for value in values:
        try:
            _build_replay_spec(script, {axis: value})
        except ValidationError as error:
            problem = error.errors()[0]["msg"].replace("Input", "it").removeprefix("Value error, ")
            raise InputError(f"{flag} cannot be {value:g}: {problem}.") from None
    return tuple(sorted(set(values)))


def _build_replay_spec(script: ReplayScript, setting: Mapping[str, float]) -> ReplaySpec:
    spec, dynamics = (
        {name: setting.get(name, value) for name, value in part.model_dump().items()}
        for part in (script.spec, script.dynamics)
    )
    return ReplaySpec(
        spec=SceneSpec.model_validate(spec), actions=script.actions, dynamics=Dynamics.model_validate(dynamics)
    )


def _build_sweep_point(replay_spec: ReplaySpec, events: Events) -> SweepPoint:
    spec, dynamics = replay_spec.spec, replay_spec.dynamics
    outcome_without_fall: SweepOutcome = "stays" if events.edge_crossing_s is None else "crosses"
    outcome = outcome_without_fall if events.ground_s is None else "falls"
    return SweepPoint(dynamics.force_n, spec.setback_m, spec.rail_height_m, dynamics.mass_kg, outcome, **asdict(events))


def _encode_csv(points: Iterable[SweepPoint]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([[column.name for column in fields(SweepPoint)], *map(astuple, points)])
    return text.getvalue().encode()


def _build_tables(result: Sweep) -> Iterator[Table]:
    yield _build_edge_crossing_time_table(result)
    if not result.boundaries:
        return
    first = result.boundaries[0]
    direction = "or less" if first.axis == "force_n" else "or more"
    rows = tuple(
        (
            *(f"{value:g}" for value in boundary.at.values()),
            "never" if boundary.last_fall is None else f"{boundary.last_fall:g}",
            "outside the grid" if boundary.clear_from is None else f"{boundary.clear_from:g} {direction}",
            ", ".join(f"{value:g}" for value in boundary.gaps) or "-",
        )
        for boundary in result.boundaries[:MAX_TABLE_ROWS]
    )
    columns = (*(AXIS_LABELS[name] for name in first.at), "Last falls at", "Nothing falls at", "No fall before that at")
    note = "This holds at the grid's values, and says nothing of those between or beyond."
    note += _describe_truncation(len(result.boundaries))
    yield Table(f"The boundary: {AXIS_LABELS[first.axis].lower().replace('(n)', '(N)')}", columns, rows, note)


def _build_edge_crossing_time_table(result: Sweep) -> Table:
    """Return the edge crossing times, with a column for each value of the last varying axis."""
    *row_axes, column_axis = result.axes or ["force_n"]
    values = result.axes.get(column_axis, (result.points[0].force_n,))
    lines = [result.points[start : start + len(values)] for start in range(0, len(result.points), len(values))]
    if row_axes:
        columns = (*(AXIS_LABELS[name] for name in row_axes), *(f"{value:g}" for value in values))
        rows = [
            (*(f"{getattr(line[0], name):g}" for name in row_axes), *map(_format_crossing_time, line)) for line in lines
        ]
    else:
        columns = (AXIS_LABELS[column_axis], "Edge crossing")
        rows = [(f"{getattr(point, column_axis):g}", _format_crossing_time(point)) for point in result.points]
    title = "Edge crossing in simulated seconds" + (f". Across: {AXIS_LABELS[column_axis]}" if row_axes else "")
    note = "A time in brackets: the target crosses the plane of the edge, and does not fall."
    note += _describe_truncation(len(rows))
    return Table(title, columns, tuple(rows[:MAX_TABLE_ROWS]), note, headline=True)


def _format_crossing_time(point: SweepPoint) -> str:
    if point.edge_crossing_s is None:
        return point.outcome
    return f"{point.edge_crossing_s:.2f}" if point.outcome == "falls" else f"({point.edge_crossing_s:.2f})"


def _describe_truncation(row_count: int) -> str:
    return (
        f" These are the first {MAX_TABLE_ROWS} of {row_count:,} rows; --json gives all."
        if row_count > MAX_TABLE_ROWS
        else ""
    )
