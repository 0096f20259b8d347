"""A worn crate: the boards of the plain one, chipped, stained, stencilled and strapped."""

import numpy as np
from PIL import ImageFont
from scipy import ndimage

from rooftop_sim.spec import SceneSpec
from rooftop_sim.traced import props
from rooftop_sim.traced.materials import build_diffuse_bsdf
from rooftop_sim.traced.meshes import Geometry, QuadBatch, RigidTransform, SurfaceMesh, convert_grid_to_quads
from rooftop_sim.traced.procedural import (
    Array,
    Rng,
    blend_colours,
    evaluate_gaussian,
    generate_noise,
    make_vector,
    smoothstep,
)
from rooftop_sim.world.layout import compute_crate_size_m
from rooftop_sim.world.variant import create_rng

_FINE_M, _COARSE_M = 0.005, 0.02
"""The mesh spacing of the side and lid that face the camera, and of the other boards."""
_STAIN_PX, _STAIN_TEXEL_M = 400, 0.004
_GREYED, _INK, _PAPER = make_vector(0.17, 0.15, 0.125), make_vector(0.025, 0.022, 0.02), make_vector(0.62, 0.6, 0.55)
_STENCIL_DOT_M = 0.0085
_STRAP_M, _STRAP_FROM_MIDDLE_M = 0.016, 0.27


def build_worn_crate(spec: SceneSpec) -> list[Geometry]:
    """Build the crate at the origin. The boards are fine meshes with vertex colours."""
    rng, size = create_rng(spec.variant, "crate"), compute_crate_size_m(spec)
    wood_texture = props.generate_wood_texture(rng)
    points, faces, colours, vertex_count = [], [], [], 0
    for transform, board in props.iter_crate_boards(rng, *size):
        in_view = transform.axes[2, 0] < -0.5 or transform.origin[2] > size[2] - 0.04
        grid, grain = _build_board_grid(rng, transform, board, wood_texture, _FINE_M if in_view else _COARSE_M)
        faces.append(
            vertex_count + convert_grid_to_quads(np.arange(grid.size // 3).reshape(grid.shape[:2])).reshape(-1, 4)
        )
        points.append(grid.reshape(-1, 3))
        colours.append(grain.reshape(-1, 3))
        vertex_count += len(points[-1])
    all_points = np.concatenate(points)
    marked = _apply_markings(rng, all_points, np.concatenate(colours), size)
    return [
        SurfaceMesh(
            all_points,
            np.concatenate(faces),
            _apply_stains(rng, all_points, marked),
            build_diffuse_bsdf(),
            smooth=False,
        ),
        *_build_straps(size),
    ]


def _build_board_grid(
    rng: Rng, transform: RigidTransform, size: Array, wood_texture: Array, spacing_m: float
) -> tuple[Array, Array]:
    """Return the outer face and four edges of a board as one point grid, and its colours."""
    along, across = (
        np.pad(np.linspace(-length_m / 2, length_m / 2, 2 + int(length_m / spacing_m)), 1, "edge")
        for length_m in size[:2]
    )
    x, y = np.meshgrid(along, across, indexing="ij")
    shape = x.shape
    from_edge_m = np.minimum(size[0] / 2 - abs(x), size[1] / 2 - abs(y))
    chips = smoothstep(0.3, 2.5, generate_noise(rng, shape, 1.2, largest_px=25))
    z = size[2] / 2 - evaluate_gaussian(from_edge_m, 0.004) * (0.001 + 0.006 * chips)
    z[[0, -1]] = z[:, [0, -1]] = -size[2] / 2
    strip = (rng.randint(props.BOARDS_IN_TIMBER) + 0.5) / props.BOARDS_IN_TIMBER
    rows = ((y / props.TIMBER_M[0] + strip) * wood_texture.shape[0]).astype(int) % wood_texture.shape[0]
    columns = ((x / props.TIMBER_M[1] + rng.uniform()) * wood_texture.shape[1]).astype(int) % wood_texture.shape[1]
    colours = wood_texture[rows, columns] * rng.lognormal(-0.22, 0.2)
    colours = blend_colours(colours, colours.mean(-1, keepdims=True) * _GREYED / _GREYED.mean(), rng.uniform(0, 0.6))
    damp_ends = np.exp(-(size[0] / 2 - abs(x)) / 0.05) * rng.uniform(0.1, 0.6)
    grime = damp_ends + evaluate_gaussian(from_edge_m, 0.006) * (0.2 + 0.5 * chips)
    for end in (-1, 1):
        for fraction in (-0.25, 0.25):
            nail = make_vector(end * (size[0] / 2 - 0.035), fraction * size[1]) + rng.normal(0, 0.006, 2)
            grime += evaluate_gaussian(np.hypot(x - nail[0], y - nail[1]), 0.005) + 0.35 * evaluate_gaussian(
                np.hypot((x - nail[0]) / 3, y - nail[1]), 0.008
            )
    return transform(np.stack([x, y, z], -1)), colours * (1 - grime.clip(0, 0.85))[..., None]


def _apply_stains(rng: Rng, points: Array, colours: Array) -> Array:
    """Add water marks, scuffs, and dirt near the deck to `colours`."""
    x, y, z = points.T
    coordinates = np.stack([z + x, y + 0.3 * x]) / _STAIN_TEXEL_M
    shape = _STAIN_PX, _STAIN_PX
    fields = (
        generate_noise(rng, shape, 1.45),
        generate_noise(rng, shape, 1.0, stretch=0.15),
        generate_noise(rng, shape, 0.5),
    )
    water, scuffs, specks = (ndimage.map_coordinates(field, coordinates, order=1, mode="grid-wrap") for field in fields)
    dirt = (
        0.3 * smoothstep(0.4, 1.2, water)
        + 0.15 * evaluate_gaussian(water - 0.5, 0.12)
        + 0.45 * smoothstep(1.3, 2.8, scuffs)
    )
    dirt += np.exp(-z / 0.16) * (0.55 + 0.15 * water) + 0.07 * specks
    return blend_colours(colours, 0.25 * _GREYED, dirt.clip(-0.2, 0.85))


def _apply_markings(rng: Rng, points: Array, colours: Array, size: tuple[float, float, float]) -> Array:
    """Add a stencilled number on the side that faces the robot, and a delivery label on the lid. Neither has a word."""
    x, y, z = points.T
    mask = ImageFont.load_default_imagefont().getmask(f"{rng.randint(10, 99)}-{rng.randint(100, 999)}")
    glyphs = np.reshape(list(mask), mask.size[::-1]) / 255
    coordinates = np.stack([rng.uniform(0.64, 0.7) - z, rng.uniform(0.1, 0.22) - y]) / _STENCIL_DOT_M
    ink = smoothstep(0.25, 0.55, ndimage.map_coordinates(glyphs, coordinates, order=1)) * (x < 0.03 - size[0] / 2)
    colours = blend_colours(colours, _INK, ink * rng.uniform(0.55, 0.95, len(ink)))
    label = RigidTransform.from_heading(rng.normal(0, 0.15), (0, 0, 0))(points - (*rng.uniform(-0.1, 0.1, 2), 0))
    on_label = (abs(label[:, 0]) < 0.075) & (abs(label[:, 1]) < 0.105) & (z > size[2] - 0.03)
    printed = (label[:, 0] % 0.03 < 0.012) & (abs(label[:, 1]) < 0.085) & (rng.uniform(size=len(z)) < 0.5)
    return blend_colours(colours, blend_colours(_PAPER, _INK, 0.8 * printed), on_label)


def _build_straps(size: tuple[float, float, float]) -> list[Geometry]:
    quads, ys = QuadBatch(), make_vector(-1, 1) * _STRAP_FROM_MIDDLE_M
    half_m, top_m = size[0] / 2 + 0.003, size[2] + 0.003
    for y in ys:
        loop = np.array([(-half_m, y, 0.05), (-half_m, y + 0.012, top_m), (half_m, y - 0.01, top_m), (half_m, y, 0.05)])
        quads.add_quads("steel", convert_grid_to_quads(np.stack([loop, loop + make_vector(0, _STRAP_M, 0)])), 0.035)
    return quads.build_surfaces({"steel": (build_diffuse_bsdf(), 1)})
