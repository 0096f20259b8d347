"""The yard's deck and its debris."""

from functools import cache

import numpy as np
from scipy.spatial.transform import Rotation

from rooftop_sim.spec import PARAPET_DEPTH_M, PLANT_FROM_LANE_M
from rooftop_sim.traced.materials import build_dirt_bsdf
from rooftop_sim.traced.meshes import CUBE, Geometry, QuadBatch, build_grid_surface
from rooftop_sim.traced.procedural import (
    Array,
    Rng,
    blend_colours,
    make_vector,
    normalise_vectors,
    sample_noise_3d,
    smoothstep,
)
from rooftop_sim.traced.roof import TILE_M, RoofCovering, build_plane_grid, generate_deck_texture, get_roof_covering
from rooftop_sim.world.variant import create_rng

_DEPTH_M, _HALF_WIDTH_M, _MESH_M = 16.0, 12.0, 0.08
_GRIME = make_vector(0.5, 0.48, 0.38)
_STONE_COUNT, _LEAF_COUNT = 5000, 500


def build_deck(variant: int) -> Geometry:
    """Build the deck, with more grime near the plant and the parapet."""
    rng, covering = create_rng(variant, "deck"), get_roof_covering(variant)
    grid = build_plane_grid(np.arange(-_DEPTH_M, 0, _MESH_M), np.arange(-_HALF_WIDTH_M, _HALF_WIDTH_M, _MESH_M), -0.003)
    points = grid.reshape(-1, 3)
    patches = sum(
        weight * sample_noise_3d(rng, points, size_m) for weight, size_m in ((1, 1.5), (0.6, 0.5), (0.4, 0.17))
    )
    edge_proximity = smoothstep(1.4, PLANT_FROM_LANE_M + 0.4, abs(points[:, 1])) + smoothstep(-1.5, 0, points[:, 0])
    colours = blend_colours(
        make_vector(*covering.colour),
        make_vector(*covering.colour) * _GRIME,
        smoothstep(-0.3, 2, patches + edge_proximity),
    )
    uv = points[:, :2] / TILE_M + rng.uniform(0, 1, 2)
    return build_grid_surface(grid, colours.reshape(grid.shape), build_dirt_bsdf(_generate_dirt_texture(covering)), uv)


@cache
def _generate_dirt_texture(covering: RoofCovering) -> Array:
    """Generate the dirt mask of `covering`. Variants share it, with different UV offsets and vertex colours."""
    return ((1 - 0.66 * generate_deck_texture(create_rng(0, "tile"), covering)) / 0.72).astype("f4")


def add_debris(quads: QuadBatch, rng: Rng) -> None:
    """Add grit and dead leaves, in drifts along the plant and the parapet."""
    drifts = np.stack([rng.uniform(-9, 0, 40), rng.choice([-1, 1], 40) * PLANT_FROM_LANE_M], 1)
    drifts[:10] = np.stack([np.full(10, -PARAPET_DEPTH_M - 0.1), rng.uniform(-3, 3, 10)], 1)
    spread_m = rng.choice([0.1, 0.3, 1.3], (_STONE_COUNT, 1))
    centres = np.pad(
        drifts[rng.randint(len(drifts), size=_STONE_COUNT)] + spread_m * rng.normal(size=(_STONE_COUNT, 2)),
        ((0, 0), (0, 1)),
    )
    centres = centres[centres[:, 0] < -PARAPET_DEPTH_M]
    stone_count = len(centres)
    rotations = Rotation.from_quat(rng.normal(size=(stone_count, 4))).as_matrix()
    stones = (
        (CUBE.reshape(-1, 3) - 0.5)
        * make_vector(2, 1.4, 1)
        * rng.lognormal(-5.5, 0.45, (stone_count, 1, 1))
        @ rotations
    )
    shades = make_vector(1, 0.92, 0.8) * rng.uniform(0.08, 0.45, (stone_count, 1))
    quads.add_quads("plain", stones + centres[:, None], np.repeat(shades, len(CUBE), 0))
    leaves = centres[:_LEAF_COUNT] + make_vector(-0.03, 0, 0.006)
    major_axes, minor_axes = normalise_vectors(rng.normal(size=(2, _LEAF_COUNT, 3)) * make_vector(1, 1, 0.25)) * [
        [[0.028]],
        [[0.015]],
    ]
    browns = make_vector(0.15, 0.095, 0.04) * rng.uniform(0.4, 1.4, (_LEAF_COUNT, 1))
    quads.add_quads(
        "plain",
        np.stack([leaves - major_axes, leaves - minor_axes, leaves + major_axes, leaves + minor_axes], 1),
        browns,
    )
