"""The parapet, the plant room and the neighbouring buildings."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rooftop_sim.spec import PARAPET_DEPTH_M
from rooftop_sim.traced.city.facades import WALL_COLOURS
from rooftop_sim.traced.meshes import QuadBatch
from rooftop_sim.traced.procedural import Array, Rng, make_vector
from rooftop_sim.traced.yard.plant import ZINC, add_louvre, build_equipment_unit_transform
from rooftop_sim.world.layout import PARAPET_HEIGHT_M, ROOF_HALF_WIDTH_M
from rooftop_sim.world.plant import PlantUnit

_COPING_M, _COPING_THICK_M, _OVERHANG_M = 0.9, 0.07, 0.04
_UPSTAND_M = 0.24
_STONE, _FELT = make_vector(0.42, 0.4, 0.36), make_vector(0.12, 0.118, 0.115)
_PLASTER_COLOURS = ((0.55, 0.52, 0.46), (0.42, 0.41, 0.39), (0.58, 0.5, 0.38))
_DOORS = ((0.06, 0.11, 0.08), (0.2, 0.21, 0.22), (0.05, 0.08, 0.14), (0.17, 0.06, 0.04))
_DOOR_WIDTH_M, _DOOR_HEIGHT_M, _SILL_M = 0.9, 2.0, 0.26


@dataclass(frozen=True)
class WallStyle:
    finish: str
    colour: Array

    @classmethod
    def sample_style(cls, rng: Rng) -> Self:
        finish = "brick" if rng.uniform() < 0.6 else "concrete"
        return cls(finish, make_vector(*_PLASTER_COLOURS[rng.randint(len(_PLASTER_COLOURS))]))


def add_parapet(quads: QuadBatch, rng: Rng, walls: WallStyle) -> None:
    """Add a wall with coping stones, and roofing felt along its base."""
    inner_m, top_m = -PARAPET_DEPTH_M, PARAPET_HEIGHT_M - _COPING_THICK_M
    quads.add_box(walls.finish, (inner_m, -ROOF_HALF_WIDTH_M, 0), (0, ROOF_HALF_WIDTH_M, top_m), walls.colour)
    ys = np.arange(-ROOF_HALF_WIDTH_M + rng.uniform(0, _COPING_M), ROOF_HALF_WIDTH_M - _COPING_M, _COPING_M)
    height_offsets, shades = rng.normal(0, 0.003, len(ys)), rng.uniform(0.8, 1.15, (len(ys), 1))
    low, high = (
        (inner_m - _OVERHANG_M, ys, top_m),
        (_OVERHANG_M, ys + _COPING_M - 0.012, PARAPET_HEIGHT_M + height_offsets),
    )
    quads.add_box("concrete", low, high, _STONE * shades)
    quads.add_box(
        "concrete", (inner_m - 0.02, ys, 0), (0, ys + _COPING_M, _UPSTAND_M + 2 * height_offsets), _FELT * shades[::-1]
    )
    flashing = (inner_m - 0.03, ys, _UPSTAND_M - 0.03), (0, ys + _COPING_M, _UPSTAND_M + 0.04 + height_offsets)
    quads.add_box("metal", *flashing, 0.8 * ZINC * shades)


def add_mechanical_room(quads: QuadBatch, rng: Rng, unit: PlantUnit, walls: WallStyle) -> None:
    """Add a room whose door faces the lane, and whose louvre and ladder face the robot."""
    transform, length_m, width_m, height_m = (
        build_equipment_unit_transform(unit),
        unit.length_m,
        unit.width_m,
        unit.height_m,
    )
    quads.add_box(walls.finish, (0, 0, 0), (length_m, width_m, height_m), walls.colour, transform)
    quads.add_box("concrete", (-0.02, -0.02, 0), (length_m, width_m, _UPSTAND_M), _FELT, transform)
    quads.add_box(
        "metal", (-0.03, -0.03, _UPSTAND_M - 0.02), (length_m, width_m, _UPSTAND_M + 0.04), 0.8 * ZINC, transform
    )
    quads.add_box("concrete", (-0.08, -0.08, height_m), (length_m + 0.08, width_m, height_m + 0.12), _STONE, transform)

    left_m, paint = rng.uniform(0.4, 1.6), make_vector(*_DOORS[rng.randint(len(_DOORS))])
    right_m, top_m = left_m + _DOOR_WIDTH_M, _SILL_M + _DOOR_HEIGHT_M
    quads.add_box("metal", (left_m, -0.035, _SILL_M), (right_m, 0, top_m), paint, transform)
    jambs = make_vector(left_m - 0.06, right_m + 0.008)
    quads.add_box("metal", (jambs, -0.06, _SILL_M), (jambs + 0.052, 0, top_m + 0.05), 0.7 * paint, transform)
    quads.add_box("concrete", (left_m - 0.15, -0.13, 0), (right_m + 0.15, 0, _SILL_M - 0.03), _STONE, transform)
    quads.add_box("metal", (left_m + 0.05, -0.09, 1.25), (left_m + 0.19, -0.06, 1.275), 0.6, transform)  # the handle
    quads.add_box(
        "metal", (left_m + 0.02, -0.04, _SILL_M), (right_m - 0.02, 0, _SILL_M + 0.22), ZINC, transform
    )  # kick plate

    from_m = rng.uniform(0.25, 0.5)
    add_louvre(quads, transform, (from_m, from_m + 0.8), (1.05, 1.85), ZINC * rng.uniform(0.7, 1.3))
    ladder_m = from_m + rng.uniform(1.1, 1.4)
    for y_m in (ladder_m, ladder_m + 0.42):
        quads.add_tube(
            "metal", transform(make_vector(-0.16, y_m, 0) + np.array([(0, 0, 0), (0, 0, height_m + 1)])), 0.02, ZINC
        )
    for z_m in np.arange(0.3, height_m, 0.28):
        quads.add_tube(
            "metal", transform(make_vector(-0.16, ladder_m, z_m) + np.array([(0, 0, 0), (0, 0.42, 0)])), 0.012, ZINC, 6
        )
    downpipe = [(length_m - 0.4, -0.06, height_m), (length_m - 0.4, -0.06, 0.2), (length_m - 0.4, -0.14, 0.08)]
    quads.add_tube("metal", transform(np.array(downpipe)), 0.04, 0.04)


def add_neighbouring_buildings(quads: QuadBatch, rng: Rng) -> None:
    """Add the tops of other buildings, which fade into haze with distance."""
    for distance_m in (22, 34, 55, 90, 150, 260):
        haze, y_m = 1 - np.exp(-distance_m / 330), -1.2 * distance_m
        while y_m < 1.2 * distance_m:
            span_m = rng.uniform(5, 12) * (1 + distance_m / 200)
            x_m = distance_m * rng.uniform(0.85, 1.15)
            top_m = rng.normal(-1.2 + distance_m / 70, 0.9 + distance_m / 70)
            colour = WALL_COLOURS[rng.randint(len(WALL_COLOURS))] * 0.75 * (1 - haze) + haze * make_vector(
                0.5, 0.55, 0.62
            )
            quads.add_box("plain", (x_m, y_m, -20), (x_m + 10, y_m + span_m, top_m), colour)
            quads.add_box(
                "plain", (x_m - 0.15, y_m - 0.1, top_m), (x_m + 10, y_m + span_m + 0.1, top_m + 0.12), 0.8 * colour
            )
            across = np.arange(y_m + 0.7, y_m + span_m - 1.4, rng.uniform(1.8, 2.8))
            ys, zs = (grid.ravel() for grid in np.meshgrid(across, top_m - 2.4 - 3 * np.arange(5)))
            panes = colour * (haze + rng.uniform(0.05, 0.45, (len(ys), 1)))
            quads.add_box("plain", (x_m - 0.03, ys, zs), (x_m, ys + 1.0, zs + 1.4), panes)
            ys, widths, heights = rng.uniform((y_m, 0.05, 0.3), (y_m + span_m - 1, 1.1, 1.2), (7, 3)).T
            clutter = haze * 0.5 + rng.uniform(0.08, 0.45, (7, 1)) * np.ones(3)
            quads.add_box("plain", (x_m + 2, ys, top_m), (x_m + 2 + widths, ys + widths**2, top_m + heights), clutter)
            y_m += span_m + rng.exponential(3)
