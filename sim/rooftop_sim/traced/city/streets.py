"""Street-level geometry: asphalt and its markings, cars, trees, lamps and pedestrians."""

import numpy as np

from rooftop_sim.shapes.buildings import Footprint
from rooftop_sim.traced.meshes import QuadBatch, RigidTransform, convert_grid_to_quads
from rooftop_sim.traced.procedural import (
    Array,
    Rng,
    blend_colours,
    generate_crack_mask,
    generate_noise,
    make_vector,
    normalise_vectors,
    smoothstep,
)

BLOCK_M = (92.0, 70.0)
HALF_ROAD_M = 7.0

_TEXELS_PER_M = 10
_PARKING_PITCH_M = 5.9
_LANES = ((1.15, 0.65), (5.4, 0.2))
"""Each lane's distance from the kerb, and the fraction of its slots that are occupied."""
_GREYS = (0.75, 0.7, 0.55, 0.4, 0.3, 0.1, 0.03, 0.02, 0.015)
_PAINTS = np.array([*np.outer(_GREYS, (1, 1, 1.02)), (0.02, 0.05, 0.16), (0.28, 0.015, 0.015), (0.3, 0.26, 0.2)])
_WINDSCREEN = 0.014
_SALOON = ((-0.5, 0.6), (-0.48, 0.92), (-0.34, 1.02), (-0.2, 1.38), (-0.07, 1.44), (0.07, 1.39), (0.23, 0.98))
_ESTATE = ((-0.5, 0.6), (-0.49, 0.95), (-0.46, 1.1), (-0.39, 1.62), (-0.15, 1.7), (0.07, 1.63), (0.23, 1.08))
_BONNET = ((0.42, 0.86), (0.485, 0.7), (0.5, 0.4))
"""Roof profiles from rear to front, as (fraction of the length, height in metres)."""
_HALF_WIDTHS_M = make_vector(0.62, 0.82, 0.89, 0.9, 0.9, 0.9, 0.9, 0.87, 0.74, 0.55)


def generate_asphalt_texture(rng: Rng) -> Array:
    """Generate a texture that covers two blocks by two."""
    shape = int(BLOCK_M[1] * 2 * _TEXELS_PER_M), int(BLOCK_M[0] * 2 * _TEXELS_PER_M)
    y, x = np.indices(shape, "f4") / _TEXELS_PER_M
    dx, dy = ((coordinate + size / 2) % size - size / 2 for coordinate, size in zip((x, y), BLOCK_M, strict=True))
    grey = (
        0.115
        * np.exp(0.13 * generate_noise(rng, shape, 1.25))
        * (1 - 0.5 * generate_crack_mask(rng, shape, 500, 30, 4))
    )
    for row, column, rows, columns in rng.randint((0, 0, 8, 8), (*shape, 40, 90), (700, 4)):
        grey[row : row + rows, column : column + columns] *= rng.uniform(0.68, 1.2)  # a patch
    white, yellow, wear = np.zeros(shape, bool), np.zeros(shape, bool), generate_noise(rng, shape, 1.0)
    for across, along in ((dx, dy), (dy, dx)):
        from_middle, from_junction = abs(across), abs(along)
        on_road, is_between_junctions = from_middle < HALF_ROAD_M, from_junction > 13
        tyre_tracks = (0.13 + 0.06 * wear) * np.cos((from_middle - 1.5) * 2.1)
        gutter = 0.3 * smoothstep(HALF_ROAD_M - 1, HALF_ROAD_M, from_middle) * (from_junction > HALF_ROAD_M)
        grey *= 1 - on_road * (tyre_tracks + gutter)
        zebra = (abs(from_junction - 9.5) < 1.5) & (across % 1.2 < 0.55)
        stop_line = (abs(from_junction - 12.6) < 0.2) & (across * along > 0)
        dashes = (abs(from_middle - 3) < 0.07) & is_between_junctions & (from_junction % 8 < 3)
        white |= dashes | on_road & (zebra | stop_line)
        yellow |= (abs(from_middle - 0.16) < 0.07) & is_between_junctions
    paint_opacity = 0.8 * smoothstep(-1.8, 0.6, wear)
    colours = blend_colours(grey[..., None] * make_vector(1.03, 1, 0.97), 0.6, white * paint_opacity)
    return blend_colours(colours, make_vector(0.5, 0.34, 0.06), yellow * paint_opacity)


def add_car(quads: QuadBatch, rng: Rng, x: float, y: float, heading_rad: float) -> None:
    length_m = rng.uniform(4.1, 5.1)
    along, top = np.array([*(_SALOON if rng.uniform() < 0.5 else _ESTATE), *_BONNET]).T
    half_widths, sill = _HALF_WIDTHS_M, np.minimum(top - 0.1, 0.95)
    half = [
        (half_widths - 0.05, 0.2),
        (half_widths, 0.6 * sill),
        (half_widths - 0.03, sill),
        (half_widths - 0.12 - 0.14 * (top > 1.2), top - 0.05),
    ]
    half.append((0.35, top + 0.01))
    section = [(side * out, up) for side, points in ((1, half), (-1, half[::-1])) for out, up in points]
    shell = np.stack([np.stack(np.broadcast_arrays(along * length_m, out, up), 1) for out, up in section], 1)
    colours = np.tile(_PAINTS[rng.randint(len(_PAINTS))], (len(along) - 1, len(section) - 1, 1))
    colours[[2, 5], 3:6] = colours[3:6, [2, 6]] = _WINDSCREEN
    colours[0, [2, 6]] = (0.25, 0.01, 0.01)  # tail lights
    transform = RigidTransform.from_heading(heading_rad + rng.normal(0, 0.03), (x, y, 0.15))
    quads.add_quads("paint", transform(convert_grid_to_quads(shell)), colours.reshape(-1, 3))
    axles = make_vector(-0.3, 0.31) * length_m
    quads.add_box("plain", (axles - 0.32, -0.91, -0.15), (axles + 0.32, 0.91, 0.5), 0.012, transform)
    quads.add_box("plain", (axles - 0.17, -0.92, 0.0), (axles + 0.17, 0.92, 0.34), 0.25, transform)
    quads.add_box("plain", (-0.495 * length_m, -0.6, 0.1), (0.495 * length_m, 0.6, 0.55), 0.03, transform)
    if rng.uniform() < 0.05:
        quads.add_box("wall", (-3.6, -1.1, 0.5), (0.6, 1.1, 3.0), 0.75, transform)  # a lorry's body


def add_tree(quads: QuadBatch, rng: Rng, x: float, y: float, is_near: bool) -> None:
    """Add a tree with leaves clustered around its branch ends. A distant tree has fewer and larger leaves."""
    radius_m, branch_count = rng.uniform(2.6, 6.0), 30
    leaf_count, leaf_m = (5000, 0.05 * radius_m) if is_near else (300, 0.19 * radius_m)
    ends = (
        normalise_vectors(rng.normal(size=(branch_count, 3))) * rng.uniform(0.3, 1, (branch_count, 1)) ** 0.5 * radius_m
    )
    branch_indices = rng.randint(branch_count, size=leaf_count)
    centres = (
        ends[branch_indices] * (1, 1, 0.85) + rng.normal(0, 0.115 * radius_m, (leaf_count, 3)) + (x, y, 3 + radius_m)
    )
    major_axes, minor_axes = normalise_vectors(rng.normal(size=(2, leaf_count, 3)) * (1, 1, 0.55)) * leaf_m
    green = make_vector(rng.uniform(0.055, 0.115), rng.uniform(0.09, 0.125), 0.035)
    corners = np.stack([centres - major_axes, centres - minor_axes, centres + major_axes, centres + minor_axes], 1)
    quads.add_quads("plain", corners, green * rng.uniform(0.7, 1.3, (branch_count, 1))[branch_indices])
    quads.add_box("plain", (x - 0.14, y - 0.14, 0), (x + 0.14, y + 0.14, 3 + radius_m), (0.05, 0.04, 0.03))


def add_kerbside_objects(quads: QuadBatch, rng: Rng, block: Footprint, is_near: bool) -> None:
    """Add traffic, trees, lamps and pedestrians around `block`."""
    corners = np.array(block.get_corners(0))[:, :2]
    for side, (start, end) in enumerate(zip(corners, np.roll(corners, -1, 0), strict=True)):
        along = normalise_vectors(end - start)
        outward = make_vector(along[1], -along[0])
        for distance_m in np.arange(8, np.linalg.norm(end - start) - 6, _PARKING_PITCH_M):
            position = start + along * (distance_m + rng.normal(0, 0.3))
            for lane_m, occupancy in _LANES:
                if rng.uniform() < occupancy:
                    x, y = position + outward * lane_m
                    add_car(quads, rng, x, y, (side / 2 + 1) * np.pi)
            if rng.uniform() < 0.22:
                add_tree(quads, rng, position[0] - outward[0], position[1] - outward[1], is_near)
            elif rng.uniform() < 0.3:
                lamp = [
                    (*(position + outward * reach), z) for reach, z in ((-0.4, 0), (-0.4, 7.5), (0.6, 8.3), (2, 8.4))
                ]
                quads.add_tube("plain", lamp, (0.1, 0.07, 0.05, 0.13), 0.25, 4)
            if rng.uniform() < 0.4:
                x, y = position - outward * rng.uniform(1, 3.4)
                legs_trunk_head = make_vector(0, 0.95, 1.55, 1.75)
                clothes = rng.uniform(size=(3, 1)) ** 3 * rng.uniform(0.4, 0.7, (3, 3))
                low, high = (x - 0.14, y - 0.2, legs_trunk_head[:-1]), (x + 0.14, y + 0.2, legs_trunk_head[1:])
                quads.add_box("plain", low, high, clothes)


def add_car_park(quads: QuadBatch, rng: Rng, footprint: Footprint) -> None:
    quads.add_box("roof", (footprint.x0, footprint.y0, 0), (footprint.x1, footprint.y1, 0.15), (0.17, 0.165, 0.16))
    for x in footprint.x1 - make_vector(3.5, 15, 20.5):
        for y in np.arange(footprint.y0 + 2, footprint.y1 - 3, 2.7):
            quads.add_box("roof", (x - 2.5, y - 1.4, 0), (x + 2.5, y - 1.3, 0.16), 0.55)
            if rng.uniform() < 0.62:
                add_car(quads, rng, x + rng.normal(0, 0.25), y, rng.choice([0, np.pi]))
