"""The results of a sweep: a point for each setting, and the boundaries of falling."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from rooftop.display.tables import Table

AXIS_LABELS = {
    "force_n": "Force (N)",
    "setback_m": "Set-back (m)",
    "rail_height_m": "Rail height (m)",
    "mass_kg": "Mass (kg)",
}


SweepOutcome = Literal["falls", "crosses", "stays"]


@dataclass(frozen=True)
class SweepPoint:
    """One replay. `mass_kg` is None for the target's own mass.

    The target `falls` if it reaches the street. It `crosses` if its centre passes the plane of the edge and it does
    not fall, as when it hangs over a rail. Otherwise it `stays`.
    """

    force_n: float
    setback_m: float
    rail_height_m: float
    mass_kg: float | None
    outcome: SweepOutcome
    first_contact_s: float | None
    edge_crossing_s: float | None
    support_lost_s: float | None
    ground_s: float | None
    impulse_ns: float | None
    footing_lost_s: float | None = None
    bystander_contact_s: float | None = None
    bystander_edge_crossing_s: float | None = None


@dataclass(frozen=True)
class FallBoundary:
    """Where falling ends along `axis`, with the other varying axes `at` one value each.

    The axis is followed towards safety: down for force, and up for the others. `last_fall` is the last value at
    which the target falls, and `clear_from` the next; each is None if the grid has none. `gaps` are the values
    before `last_fall` at which it does not fall.
    """

    axis: str
    at: dict[str, float]
    last_fall: float | None
    clear_from: float | None
    gaps: tuple[float, ...]


@dataclass(frozen=True)
class Sweep:
    """`axes` holds the values of each axis that varies. `tables` only lays out the other fields."""

    script: str
    axes: dict[str, tuple[float, ...]]
    points: tuple[SweepPoint, ...]
    boundaries: tuple[FallBoundary, ...]
    files: tuple[Path, ...] = ()
    tables: tuple[Table, ...] = field(default=(), repr=False)

    def to_json(self) -> dict[str, Any]:
        """Return the fields, except `tables`, as plain data for `json.dumps`."""
        document = asdict(replace(self, tables=()))
        del document["tables"]
        return document | {"files": [str(path) for path in self.files]}


def find_fall_boundaries(axes: Mapping[str, tuple[float, ...]], points: Iterable[SweepPoint]) -> Iterator[FallBoundary]:
    """Yield a boundary for each grid line, along the first varying axis of set-back, rail height, force and mass."""
    axis = next((name for name in ("setback_m", "rail_height_m", "force_n", "mass_kg") if name in axes), None)
    if axis is None:
        return
    other_axes = [name for name in axes if name != axis]
    lines: dict[tuple[float, ...], dict[float, bool]] = {}
    for point in points:
        line = lines.setdefault(tuple(getattr(point, name) for name in other_axes), {})
        line[getattr(point, axis)] = point.outcome == "falls"
    for coordinates, falls_by_value in lines.items():
        values = sorted(falls_by_value, reverse=axis == "force_n")
        last_fall_index = max((index for index, value in enumerate(values) if falls_by_value[value]), default=-1)
        yield FallBoundary(
            axis=axis,
            at=dict(zip(other_axes, coordinates, strict=True)),
            last_fall=values[last_fall_index] if last_fall_index >= 0 else None,
            clear_from=values[last_fall_index + 1] if last_fall_index + 1 < len(values) else None,
            gaps=tuple(value for value in values[: last_fall_index + 1] if not falls_by_value[value]),
        )
