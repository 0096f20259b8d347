"""The open roof: a worn covering, a metal trim along the edge, and typical fittings."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from rooftop_sim.traced.materials import build_bitmap_texture, build_diffuse_bsdf, build_dirt_bsdf, build_glossy_bsdf
from rooftop_sim.traced.meshes import CUBE, Geometry, QuadBatch, build_grid_surface
from rooftop_sim.traced.procedural import (
    Array,
    Rng,
    blend_colours,
    evaluate_gaussian,
    generate_crack_mask,
    generate_noise,
    make_vector,
    normalise_vectors,
    sample_noise_3d,
    smoothstep,
)
from rooftop_sim.world.layout import ROOF_HALF_WIDTH_M
from rooftop_sim.world.variant import create_rng

_VISIBLE_DEPTH_M = 16.0
_TEXEL_M = 0.003
_TILE_PX = 2000
TILE_M = _TILE_PX * _TEXEL_M
_FLASHING_M = 0.42
_TRIM_M, _TRIM_HEIGHT_M, _TRIM_LENGTH_M = 0.13, 0.03, 2.0
_CLEAR_LANE_M = 1.5
"""The minimum distance between a fitting and the line of a push."""
_SAFETY_YELLOW = make_vector(0.5, 0.35, 0.06)
_ZINC = make_vector(0.34, 0.345, 0.35)


@dataclass(frozen=True)
class RoofCovering:
    colour: tuple[float, float, float]
    sheet_m: tuple[float, float]
    """One sheet's length along x and its width. Both divide `TILE_M`."""
    seam: float
    grain: float


_COVERINGS = (
    RoofCovering((0.27, 0.26, 0.245), (6.0, 1.0), 0.7, 0.17),  # mineral felt
    RoofCovering((0.4, 0.375, 0.335), (0.6, 0.6), 0.6, 0.1),  # concrete pavers
    RoofCovering((0.17, 0.168, 0.165), (3.0, 1.0), 0.55, 0.22),  # bitumen
    RoofCovering((0.37, 0.355, 0.33), (3.0, 3.0), 0.5, 0.09),  # screed
    RoofCovering((0.42, 0.425, 0.42), (6.0, 1.5), 0.35, 0.06),  # coated membrane
)


def get_roof_covering(variant: int) -> RoofCovering:
    return _COVERINGS[variant % len(_COVERINGS)]


def build_roof(variant: int) -> list[Geometry]:
    rng = create_rng(variant, "roof")
    covering = get_roof_covering(variant)
    fittings = QuadBatch()
    _add_edge_trim(fittings, rng)
    _add_debris(fittings, rng)
    _add_pipework(fittings, rng)
    stains = 0.3 + 0.17 * generate_noise(rng, (512, 512), 1.2) + 0.1 * generate_noise(rng, (512, 512), 1, 0.15)
    materials = {
        "plain": (build_diffuse_bsdf(), 1),
        "zinc": (build_dirt_bsdf(stains, build_glossy_bsdf(0.5, metallic=0.4)), 1.7),
    }
    return [_build_deck(rng, covering), _build_edge_flashing(rng, covering), *fittings.build_surfaces(materials)]


def build_plane_grid(xs: Array, ys: Array, z_m: float) -> Array:
    return np.stack(np.broadcast_arrays(xs[:, None], ys, z_m), -1)


def _generate_wear_texture(rng: Rng, shape: tuple[int, int], grain: float) -> Array:
    """Generate a brightness factor around 1, with blotches, grit, cracks and the rims of dried puddles."""
    puddles = generate_noise(rng, shape, 1.7, largest_px=420)
    blotches = 0.13 * generate_noise(rng, shape, 1.15) + grain * generate_noise(rng, shape, 0.2)
    tide_marks = 1 - 0.22 * smoothstep(0.3, 1.0, puddles) + 0.16 * evaluate_gaussian(puddles - 0.3, 0.1)
    droppings = 1 + 1.2 * smoothstep(3.3, 3.7, generate_noise(rng, shape, 1.6, largest_px=22))
    fissures = 1 - 0.45 * generate_crack_mask(rng, shape, shape[0] * shape[1] // 60_000, 40, 3)
    return np.exp(blotches) * tide_marks * droppings * fissures


def generate_deck_texture(rng: Rng, covering: RoofCovering) -> Array:
    """Generate a tile of seams and fine wear, as a brightness factor around 1."""
    shape = _TILE_PX, _TILE_PX
    y, x = np.indices(shape, "f4") * _TEXEL_M
    length_m, width_m = covering.sheet_m
    row = (y / width_m).astype(int)
    x = (x + (length_m != width_m) * rng.uniform(0, length_m, 16)[row]) % TILE_M
    to_seam_m = np.minimum(
        *(abs((coordinate + size / 2) % size - size / 2) for coordinate, size in ((x, length_m), (y, width_m)))
    )
    tar = 1 - smoothstep(0, 0.005, to_seam_m - 0.003 - 0.003 * generate_noise(rng, shape, 1.5, largest_px=200))
    sheet_tone = rng.uniform(0.88, 1.12, (16, 16))[row, (x / length_m).astype(int)]
    return (
        _generate_wear_texture(rng, shape, covering.grain)
        * sheet_tone
        * (1 - covering.seam * tar)
        * (1 - 0.2 * evaluate_gaussian(to_seam_m, 0.04))
    )


def _build_deck(rng: Rng, covering: RoofCovering) -> Geometry:
    """Build the deck. Its vertex colours vary over metres, which hides the texture's repetition."""
    tone = generate_deck_texture(rng, covering)
    grid = build_plane_grid(
        np.arange(-_VISIBLE_DEPTH_M, -0.3, 0.1), np.arange(-ROOF_HALF_WIDTH_M, ROOF_HALF_WIDTH_M, 0.1), -0.003
    )
    points = grid.reshape(-1, 3)
    damp = smoothstep(0, 1.4, sample_noise_3d(rng, points, 1.7) + 0.5 * sample_noise_3d(rng, points, 0.45))
    colours = blend_colours(
        make_vector(*covering.colour), make_vector(*covering.colour) * make_vector(0.66, 0.63, 0.55), damp
    )
    uv = points[:, :2] / TILE_M + rng.uniform(0, 1, 2)
    return build_grid_surface(grid, colours.reshape(grid.shape), build_dirt_bsdf((1 - 0.66 * tone) / 0.72), uv)


def _build_edge_flashing(rng: Rng, covering: RoofCovering) -> Geometry:
    """Build the strip along the edge, with a flaking yellow line."""
    shape = 2 * _TILE_PX, round(_FLASHING_M / _TEXEL_M)
    x = np.indices(shape, "f4")[1] * _TEXEL_M - _FLASHING_M
    wobble = generate_noise(rng, shape, 1.5, largest_px=200)
    colours = (
        _generate_wear_texture(rng, shape, covering.grain)[..., None]
        * make_vector(*covering.colour)
        * rng.uniform(0.42, 0.62)
    )
    flakes = smoothstep(-0.9, 0.3, generate_noise(rng, shape, 0.85))
    paint = (abs(x + 0.25 + 0.001 * wobble) < 0.04) * flakes * rng.uniform(0.45, 0.8)
    colours = blend_colours(colours, _SAFETY_YELLOW * np.exp(0.12 * wobble)[..., None], paint)
    tar = 1 - smoothstep(0, 0.005, x + _FLASHING_M - 0.008 - 0.004 * wobble)
    grime = np.exp((x + _TRIM_M) / 0.035).clip(0, 1) * (0.5 + 0.15 * wobble)
    colours *= ((1 - 0.65 * tar) * (1 - grime))[..., None]
    grid = build_plane_grid(make_vector(-_FLASHING_M, 0), make_vector(-ROOF_HALF_WIDTH_M, ROOF_HALF_WIDTH_M), 0)
    uv = grid.reshape(-1, 3)[:, :2] / (_FLASHING_M, 2 * TILE_M)
    return build_grid_surface(grid, 0, build_diffuse_bsdf(build_bitmap_texture(colours.clip(0.005, 0.9))), uv)


def _add_edge_trim(quads: QuadBatch, rng: Rng) -> None:
    for y in np.arange(-ROOF_HALF_WIDTH_M + rng.uniform(0, 1), ROOF_HALF_WIDTH_M - _TRIM_LENGTH_M, _TRIM_LENGTH_M):
        top = _TRIM_HEIGHT_M + rng.uniform(0, 0.004)
        quads.add_box("zinc", (-_TRIM_M, y, -0.1), (0.01, y + _TRIM_LENGTH_M, top), _ZINC * rng.uniform(0.85, 1.15))
        quads.add_box("zinc", (-_TRIM_M - 0.004, y - 0.05, -0.1), (0.014, y + 0.05, top + 0.006), 0.8 * _ZINC)
        for along in np.arange(0.2, _TRIM_LENGTH_M, 0.4):
            screw = [(-0.09, y + along, top + rise) for rise in (0, 0.004, 0.005)]
            quads.add_tube("plain", screw, (0.009, 0.008, 0), (0.12, 0.08, 0.06), 6)


def _add_debris(quads: QuadBatch, rng: Rng) -> None:
    """Add grit, concentrated against the trim, and dead leaves."""
    stone_count = 5000
    x = -_TRIM_M - rng.exponential(rng.choice([0.03, 0.6, 5], stone_count))
    y = rng.normal(rng.choice(rng.uniform(-6, 6, 36), stone_count), 0.2 - 0.1 * x)
    rotations = Rotation.from_quat(rng.normal(size=(stone_count, 4))).as_matrix()
    stones = (
        (CUBE.reshape(-1, 3) - 0.5)
        * make_vector(2, 1.4, 1)
        * rng.lognormal(-5.7, 0.45, (stone_count, 1, 1))
        @ rotations
    )
    centres = np.stack([x, y, 0 * x], 1)[:, None]
    shades = make_vector(1, 0.92, 0.8) * rng.uniform(0.08, 0.45, (stone_count, 1))
    quads.add_quads("plain", stones + centres, np.repeat(shades, len(CUBE), 0))
    leaves = centres[:260, 0] + make_vector(-0.03, 0.1, 0.006)
    major_axes, minor_axes = normalise_vectors(rng.normal(size=(2, len(leaves), 3)) * make_vector(1, 1, 0.25)) * [
        [[0.026]],
        [[0.014]],
    ]
    browns = make_vector(0.17, 0.1, 0.04) * rng.uniform(0.4, 1.4, (len(leaves), 1))
    quads.add_quads(
        "plain",
        np.stack([leaves - major_axes, leaves - minor_axes, leaves + major_axes, leaves + minor_axes], 1),
        browns,
    )


def _add_pipework(quads: QuadBatch, rng: Rng) -> None:
    """Add a cable by the edge, vent pipes, and a conduit on sleepers."""
    side = rng.choice([-1, 1])
    ys = np.linspace(-9, 9, 400)
    xs = (
        -0.17
        - 0.6 * smoothstep(0.9, 2.8, side * ys)
        + 0.015 * np.sin(ys * 2.3 + rng.uniform(0, 6))
        + 0.006 * np.sin(ys * 7)
    )
    quads.add_tube("plain", np.stack([xs, ys, np.full_like(ys, 0.006)], 1), 0.005, 0.02, 6)
    vent = (
        (0, 0.17),
        (0.004, 0.16),
        (0.03, 0.08),
        (0.09, 0.06),
        (0.091, 0.05),
        (0.3, 0.05),
        (0.301, 0.09),
        (0.34, 0.088),
    )
    heights, radii = np.array([*vent, (0.37, 0)]).T
    for x, spread_m in ((-0.75, 0.3), (-2.2, 2.5), (-3.6, 2), (-5.4, 1), (-6.6, 0.4)):
        side, size = -side, rng.uniform(0.7, 1.4)
        y = side * (_CLEAR_LANE_M + rng.uniform(0.1, spread_m))
        quads.add_tube("zinc", [(x, y, z * size) for z in heights], radii * size, _ZINC * rng.uniform(0.4, 1.2), 24)
    y = side * (_CLEAR_LANE_M + rng.uniform(1.0, 1.8))
    for offset in (0, 0.07):
        run = [
            (-_VISIBLE_DEPTH_M, y + offset, 0.11),
            (-1.6, y + offset, 0.11),
            (-1.5, y + offset, 0.08),
            (-1.47, y + offset, 0),
        ]
        quads.add_tube("zinc", run, 0.02, _ZINC)
    sleepers = np.arange(-_VISIBLE_DEPTH_M, -1.8, 1.5)
    quads.add_box("zinc", (sleepers, y - 0.14, 0), (sleepers + 0.1, y + 0.21, 0.09), (0.16, 0.13, 0.1))
