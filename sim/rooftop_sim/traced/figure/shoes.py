"""Trainers, lofted around each foot."""

import numpy as np
from scipy import ndimage

from rooftop_sim.traced.figure.body import SOLE_M, PosedBody, get_group_mask, sum_bone_weights
from rooftop_sim.traced.materials import build_glossy_bsdf
from rooftop_sim.traced.meshes import SurfaceMesh, build_grid_surface
from rooftop_sim.traced.procedural import (
    Array,
    Rng,
    blend_colours,
    evaluate_gaussian,
    make_vector,
    normalise_vectors,
    sample_noise_3d,
    smoothstep,
)
from rooftop_sim.world.colours import sample_shoe_colours

_HEIGHT_M, _RING_VERTEX_COUNT = 0.105, 96
_CLEARANCE_M = ((0, 0.008), (0.005, 0.013), (0.024, 0.012), (0.028, 0.008), (0.098, 0.007), (_HEIGHT_M, -0.004))
"""The shoe's offset from the foot at each height."""
_LACE_PITCH_M = 0.016


def build_shoes(rng: Rng, body: PosedBody) -> list[SurfaceMesh]:
    upper, sole = (make_vector(*colour) for colour in sample_shoe_colours(rng))
    return [_build_shoe(rng, body, side, upper, sole) for side in "lr"]


def _build_shoe(rng: Rng, body: PosedBody, side: str, upper: Array, sole: Array) -> SurfaceMesh:
    is_leg = sum_bone_weights(f"foot_{side}", f"ball_{side}", f"calf_{side}") > 0.5
    foot = body.points[get_group_mask("body") & is_leg & (body.points[:, 2] < 0.16)]
    angle = np.linspace(0, 2 * np.pi, _RING_VERTEX_COUNT, endpoint=False)
    outward, rings = np.stack([np.cos(angle), np.sin(angle)], 1), []
    for z in np.linspace(0, _HEIGHT_M, 44):
        above = foot[foot[:, 2] > foot[:, 2].min() + z - 0.038, :2]
        outline = ndimage.gaussian_filter1d(above[(outward @ above.T).argmax(1)], 2.5, axis=0, mode="wrap")
        rings.append(
            np.c_[outline + outward * np.interp(z, *np.transpose(_CLEARANCE_M)), np.full(_RING_VERTEX_COUNT, z)]
        )
    grid = ndimage.gaussian_filter1d(np.array(rings), 1.2, axis=0, mode="nearest")
    grid = np.concatenate([grid, grid[:, :1]], 1)
    ankle = body.joints[f"foot_{side}"]
    forward = normalise_vectors((body.joints[f"ball_{side}"] - ankle) * (1, 1, 0))
    along, across, height_m = (grid - ankle) @ forward, (grid - ankle) @ np.cross((0, 0, 1), forward), grid[..., 2]
    laces = (
        (along > 0.03)
        * (along < 0.125)
        * evaluate_gaussian(across, 0.022)
        * (along % _LACE_PITCH_M < _LACE_PITCH_M / 2)
    )
    panels = (
        evaluate_gaussian(along - 0.14, 0.003)
        + evaluate_gaussian(along + 0.4 * height_m - 0.01, 0.003)
        + evaluate_gaussian(height_m - SOLE_M - 0.006, 0.002)
    )
    colours = blend_colours(
        blend_colours(upper, 0.6 * sole + 0.4 * upper, laces),
        sole,
        smoothstep(SOLE_M + 0.005, SOLE_M + 0.001, height_m),
    )
    dirt = (
        0.6 * smoothstep(0.008, 0.002, height_m)
        + 0.45 * panels
        + 0.1 * sample_noise_3d(rng, grid.reshape(-1, 3), 0.015).reshape(height_m.shape)
    )
    grid[..., 2] += 0.012 * smoothstep(0.12, 0.22, along)  # The toe of a worn shoe turns up.
    return build_grid_surface(grid, colours * (1 - dirt.clip(-0.2, 0.8))[..., None], build_glossy_bsdf(0.62, 0.25))
