"""A city building: its walls, its roof and its rooftop equipment."""

import numpy as np

from rooftop_sim.shapes.buildings import Footprint
from rooftop_sim.traced.city.facades import FacadeBuilder, FacadeStyle
from rooftop_sim.traced.meshes import QuadBatch, RigidTransform, convert_grid_to_quads
from rooftop_sim.traced.procedural import Array, Rng, make_vector

_PARAPET_M = 0.7
_PITCH = 0.48
_TILES = np.array([(0.24, 0.115, 0.07), (0.09, 0.09, 0.1), (0.17, 0.11, 0.08), (0.2, 0.21, 0.22)])
_FLAT_ROOFS = (0.09, 0.14, 0.22, 0.33, 0.5, 0.62)

type _Range = tuple[float, float]
_CLUTTER: tuple[tuple[str, int, _Range, _Range, _Range, float], ...] = (
    # material, mean count, ranges of length, width and height in metres, and shade
    ("wall", 7, (0.9, 2.8), (0.9, 2), (0.8, 1.6), 0.5),  # air conditioners
    ("roof", 6, (1, 7), (1, 5), (0.005, 0.04), 0.25),  # patches
    ("plain", 16, (0.2, 0.5), (0.2, 0.5), (0.4, 1.2), 0.25),  # vents
    ("plain", 2, (4, 10), (0.1, 0.6), (0.4, 0.7), 0.4),  # ducts
    ("plain", 2, (0.1, 0.6), (4, 9), (0.4, 0.7), 0.4),
    ("plain", 2, (0.06, 0.1), (0.06, 0.1), (2, 6), 0.2),  # aerials
    ("glass", 2, (1, 2), (1, 4), (0.2, 0.4), 0.06),  # skylights
)


def add_building(
    quads: QuadBatch,
    rng: Rng,
    footprint: Footprint,
    top_m: float,
    is_near: bool,
    base_m: float = 0,
    style: FacadeStyle | None = None,
) -> None:
    style = style or FacadeStyle.sample_style(rng, top_m)
    quads.add_box(
        "wall",
        (footprint.x0, footprint.y0, base_m),
        (footprint.x1, footprint.y1, top_m - _PARAPET_M - 0.05),
        style.colour,
    )
    length_m, width_m = footprint.x1 - footprint.x0, footprint.y1 - footprint.y0
    # Only the two sides that face the robot get a facade.
    flank = ((footprint.x0, footprint.y0, 0), 0.0) if footprint.y0 > 0 else ((footprint.x1, footprint.y1, 0), np.pi)
    for (origin, heading_rad), span_m in ((((footprint.x0, footprint.y1, 0), -np.pi / 2), width_m), (flank, length_m)):
        transform = RigidTransform.from_heading(heading_rad, origin)
        facade = FacadeBuilder(
            quads,
            rng,
            RigidTransform(transform.axes * [[1], [-1], [1]], transform.origin),
            span_m,
            (base_m, top_m),
            style,
        )
        if top_m < 25 and rng.uniform() < 0.14:
            facade.add_windowless_wall()
            continue
        facade.add_structure()
        facade.add_windows()
        if is_near:
            facade.add_facade_details()
        if is_near and base_m == 0:
            facade.add_shop_fronts()
    if top_m < 21 and base_m == 0 and rng.uniform() < 0.35:
        _add_hipped_roof(quads, rng, footprint, top_m, style.colour)
        return
    _add_flat_roof(quads, rng, footprint, top_m, style.colour, is_near)
    if top_m - base_m > 30 and min(length_m, width_m) > 16 and rng.uniform() < 0.55:
        a, b, c, d = rng.uniform(1.5, 4.5, 4)
        upper = Footprint(footprint.x0 + a, footprint.y0 + b, footprint.x1 - c, footprint.y1 - d)
        add_building(quads, rng, upper, top_m + rng.uniform(5, 0.35 * top_m), is_near, top_m - _PARAPET_M, style)


def _add_hipped_roof(quads: QuadBatch, rng: Rng, footprint: Footprint, top_m: float, wall: Array) -> None:
    run_m = min(footprint.x1 - footprint.x0, footprint.y1 - footprint.y0) / 2 - 0.05
    eaves, ridge = footprint.inset(-0.7).get_corners(top_m), footprint.inset(run_m).get_corners(top_m + _PITCH * run_m)
    tiles = _TILES[rng.randint(len(_TILES))] * rng.uniform(0.8, 1.25, (4, 1))
    quads.add_quads("tiles", convert_grid_to_quads(np.array([[*eaves, eaves[0]], [*ridge, ridge[0]]])), tiles)
    x, y = rng.uniform(footprint.x0 + 1, footprint.x1 - 2, 7), rng.uniform(footprint.y0 + 1, footprint.y1 - 2, 7)
    chimney_tops = (
        top_m + 1.5 + _PITCH * np.min([x - footprint.x0, footprint.x1 - x, y - footprint.y0, footprint.y1 - y], 0)
    )
    quads.add_box("wall", (x, y, top_m), (x + rng.uniform(0.5, 1.5, 7), y + 0.7, chimney_tops), wall)


def _add_flat_roof(quads: QuadBatch, rng: Rng, footprint: Footprint, top_m: float, wall: Array, is_near: bool) -> None:
    deck_m, inner = top_m - _PARAPET_M, footprint.inset(0.3)
    felt = make_vector(1, 0.98, 0.95) * rng.choice(_FLAT_ROOFS)
    quads.add_box("roof", (inner.x0, inner.y0, deck_m - 0.1), (inner.x1, inner.y1, deck_m), felt)
    lows = (
        make_vector(footprint.x0, footprint.x0, footprint.x0, inner.x1),
        make_vector(footprint.y0, inner.y1, footprint.y0, footprint.y0),
        deck_m - 0.1,
    )
    highs = (
        make_vector(footprint.x1, footprint.x1, inner.x0, footprint.x1),
        make_vector(inner.y0, footprint.y1, footprint.y1, footprint.y1),
    )
    quads.add_box("wall", lows, (*highs, top_m + make_vector(0.05, 0.05, 0.06, 0.06)), wall * 0.7 + 0.1)
    stair_heads = ("wall", 1, (2.5, 6), (2.5, 5), (2.4, 4), wall)
    for material, mean_count, lengths, widths, heights, shade in (stair_heads, *_CLUTTER[: None if is_near else 1]):
        count = rng.poisson(mean_count)
        size_x, size_y, size_z = (rng.uniform(*limits, count) for limits in (lengths, widths, heights))
        x = inner.x0 + rng.uniform(size=count) * np.maximum(inner.x1 - inner.x0 - size_x, 0)
        y = inner.y0 + rng.uniform(size=count) * np.maximum(inner.y1 - inner.y0 - size_y, 0)
        shades = np.ones(3) * shade * rng.uniform(0.65, 1.3, (count, 1))
        quads.add_box(material, (x, y, deck_m), (x + size_x, y + size_y, deck_m + size_z), shades)
    if is_near and top_m > 18 and rng.uniform() < 0.3:
        _add_water_tank(quads, inner.x0 + 3, rng.uniform(inner.y0 + 2, inner.y1 - 2), top_m)


def _add_water_tank(quads: QuadBatch, x: float, y: float, top_m: float) -> None:
    heights, radii = np.array([(1.8, 1.6), (5, 1.55), (5.01, 1.75), (6, 0.02)]).T
    quads.add_tube("wall", [(x, y, top_m + z) for z in heights], radii, (0.2, 0.15, 0.11), 14)
    legs_x, legs_y = x + make_vector(-1, -1, 1, 1), y + make_vector(-1, 1, -1, 1)
    quads.add_box("plain", (legs_x, legs_y, top_m - 1), (legs_x + 0.15, legs_y + 0.15, top_m + 1.9), 0.04)
