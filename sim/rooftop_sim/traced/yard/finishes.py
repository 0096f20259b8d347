"""The yard's materials. Each is a weathered texture whose rows run upward from the deck."""

import numpy as np

from rooftop_sim.traced.materials import (
    MitsubaPlugin,
    build_bitmap_texture,
    build_diffuse_bsdf,
    build_dirt_bsdf,
    build_glossy_bsdf,
)
from rooftop_sim.traced.meshes import Geometry, SurfaceMesh
from rooftop_sim.traced.procedural import (
    Array,
    Rng,
    blend_colours,
    evaluate_gaussian,
    generate_crack_mask,
    generate_noise,
    make_vector,
    smoothstep,
)

_SHAPE = (640, 640)
_TILE_M = 3.15
_BRICK_M, _COURSE_M, _JOINT_M = 0.225, 0.075, 0.011
_BRICKS = ((0.27, 0.125, 0.08), (0.2, 0.11, 0.08), (0.36, 0.26, 0.16), (0.3, 0.17, 0.11))
_MORTAR = make_vector(0.33, 0.31, 0.27)
_CASING, _SOOT, _RUST = make_vector(0.58, 0.57, 0.52), make_vector(0.1, 0.095, 0.08), make_vector(0.17, 0.07, 0.03)
_PANEL_COUNT, _PANEL_PX = 6, 192
_PANEL_CORNERS = np.array([(0.005, 0.005), (0.995, 0.005), (0.995, 0.995), (0.005, 0.995)])
_SALT = make_vector(0.45, 0.43, 0.4)


def build_yard_materials(rng: Rng) -> dict[str, tuple[MitsubaPlugin, Array]]:
    """Return each material's BSDF and texture period in metres, by name."""
    z_m, along_m = np.indices(_SHAPE, "f4") * _TILE_M / _SHAPE[0]
    runs, blotches = generate_noise(rng, _SHAPE, 1.1, stretch=14), generate_noise(rng, _SHAPE, 1.25)
    splashes = np.exp(-z_m / 0.3) * (0.4 + 0.15 * blotches)
    stains = 0.2 + 0.13 * blotches + 0.3 * smoothstep(0, 2.2, runs + 0.6 * blotches) + splashes
    pores = 0.08 * generate_noise(rng, _SHAPE, 0.3) + 0.5 * generate_crack_mask(rng, _SHAPE, 9, 50, 2)
    return {
        "brick": (
            build_diffuse_bsdf(build_bitmap_texture(_generate_brick_texture(rng, z_m, along_m, stains))),
            _TILE_M,
        ),
        "concrete": (build_dirt_bsdf(stains + pores), _TILE_M),
        "metal": (build_dirt_bsdf(0.75 * stains[:, ::-1], build_glossy_bsdf(0.42, metallic=0.35)), _TILE_M),
        "plain": (build_diffuse_bsdf(), 1),
    }


def build_casing_panels(rng: Rng, corners: Array) -> Geometry:
    """Texture each quadrilateral in `corners` with a random painted steel panel, with screws, grime and rust."""
    atlas = np.concatenate([_generate_panel_texture(rng) for _ in range(_PANEL_COUNT)], axis=1)
    panel_indices = rng.randint(_PANEL_COUNT, size=(len(corners), 1, 1))
    uv = (_PANEL_CORNERS + panel_indices * make_vector(1, 0)) / (_PANEL_COUNT, 1)
    faces = np.arange(corners.size // 3).reshape(-1, 4)
    return SurfaceMesh(
        corners.reshape(-1, 3), faces, 0, build_glossy_bsdf(0.45, 0.4, build_bitmap_texture(atlas)), uv, smooth=False
    )


def _generate_panel_texture(rng: Rng) -> Array:
    shape = _PANEL_PX, _PANEL_PX
    up, across = np.indices(shape) / _PANEL_PX
    from_edge = np.minimum(np.minimum(up, 1 - up), np.minimum(across, 1 - across))
    blotches, runs = generate_noise(rng, shape, 1.2), generate_noise(rng, shape, 1.1, stretch=12)
    screws = evaluate_gaussian(
        np.hypot(from_edge - 0.035, np.minimum(abs(up % 0.31 - 0.035), abs(across % 0.31 - 0.035))), 0.008
    )
    grime = 0.1 * blotches + 0.5 * smoothstep(0.2, 2.4, runs + 0.4 * blotches) * up**2 + 0.35 * np.exp(-up / 0.15)
    grime += 0.3 * np.exp(-from_edge / 0.02) + 0.8 * screws + 0.03 * generate_noise(rng, shape, 0.3)
    rust = smoothstep(
        2.2, 3.2, generate_noise(rng, shape, 0.95) + 2.2 * np.exp(-from_edge / 0.02) + 1.3 * np.exp(-up / 0.1)
    )
    rust_runs = 0.35 * smoothstep(1.3, 3, generate_noise(rng, shape, 1.0, stretch=20))
    paint = _CASING * rng.uniform(0.8, 1.1) * rng.normal(1, 0.012, 3)
    return blend_colours(blend_colours(paint, _SOOT, grime.clip(-0.15, 0.9)), _RUST, np.maximum(rust, rust_runs)).clip(
        0.01, 0.9
    )


def _generate_brick_texture(rng: Rng, z_m: Array, along_m: Array, stains: Array) -> Array:
    course = (z_m / _COURSE_M).astype(int)
    along_m = (along_m + course % 2 * _BRICK_M / 2) % _TILE_M
    joints = np.maximum(
        evaluate_gaussian(z_m % _COURSE_M - _JOINT_M, _JOINT_M / 2),
        evaluate_gaussian(along_m % _BRICK_M - _JOINT_M, _JOINT_M / 2),
    )
    firings = rng.lognormal(0, 0.2, (64, 16, 1)) * rng.normal(1, 0.035, (64, 16, 3))
    bricks = make_vector(*_BRICKS[rng.randint(len(_BRICKS))]) * firings[course, (along_m / _BRICK_M).astype(int)]
    salted = blend_colours(
        blend_colours(bricks, _MORTAR, joints), _SALT, 0.4 * smoothstep(0.6, 2.4, generate_noise(rng, _SHAPE, 1.3))
    )
    return (salted * (1.15 - stains + 0.1 * generate_noise(rng, _SHAPE, 0.4))[..., None]).clip(0.01, 0.9)
