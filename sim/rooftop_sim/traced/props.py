"""The crate, the dummy, the guard rail, the barrel and the painted bay, at the sizes that the physics gives them."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from rooftop_sim.shapes import buildings, target
from rooftop_sim.shapes.figure import FINE
from rooftop_sim.shapes.mesh import Mesh, merge_meshes
from rooftop_sim.spec import SceneSpec
from rooftop_sim.traced.materials import MitsubaPlugin, build_bitmap_texture, build_diffuse_bsdf, build_glossy_bsdf
from rooftop_sim.traced.meshes import (
    CUBE,
    Geometry,
    QuadBatch,
    RigidTransform,
    SurfaceMesh,
    build_grid_surface,
    build_tube_grid,
)
from rooftop_sim.traced.procedural import (
    Array,
    Rng,
    blend_colours,
    evaluate_gaussian,
    generate_noise,
    make_vector,
    sample_noise_3d,
    smoothstep,
)
from rooftop_sim.traced.roof import get_roof_covering
from rooftop_sim.world import skeleton
from rooftop_sim.world.layout import (
    BARREL_HEIGHT_M,
    BARREL_RADIUS_M,
    compute_crate_size_m,
    compute_destination_bay_lines,
)
from rooftop_sim.world.variant import create_rng, resolve_body_build

_BATTEN_M, _BOARD_M, _GAP_M, _SKID_M = 0.085, 0.019, 0.004, 0.05
_PLANK_COUNT = 6
_TIMBER_PX = (2048, 1024)
TIMBER_M = (2.0, 2.0)
BOARDS_IN_TIMBER = 10
_FRESH_PINE, _WEATHERED_PINE = make_vector(0.5, 0.35, 0.19), make_vector(0.3, 0.25, 0.195)
_BARREL_BLUE, _BAY_YELLOW, _BAY_AMBER = (
    make_vector(0.02, 0.085, 0.27),
    make_vector(0.55, 0.38, 0.06),
    make_vector(0.42, 0.16, 0.005),
)
_PALE_DECK_REFLECTANCE = 0.4
"""Above this deck reflectance, yellow paint has too little contrast."""
_BARREL_PROFILE = (
    # fractions of the height and of the radius
    *((0, 0.86), (0.04, 0.93), (0.14, 0.97), (0.29, 0.975), (0.31, 1), (0.33, 0.975), (0.64, 0.975), (0.66, 1)),
    *((0.68, 0.975), (0.84, 0.965), (0.92, 0.88), (0.95, 0.84), (0.955, 0.9), (1, 0.9), (1.001, 0.83), (1.015, 0)),
)
_PAINT_PX, _PAINT_TILE_M = (512, 512), 2.0


def build_barrel(variant: int) -> list[Geometry]:
    """Build a dusty, scuffed plastic drum."""
    rng, fractions = create_rng(variant, "barrel"), np.transpose(_BARREL_PROFILE)
    heights = np.union1d(fractions[0], np.r_[np.linspace(0.005, 0.995, 90), np.linspace(1.0015, 1.0145, 24)])
    axis = np.outer(heights, (0, 0, BARREL_HEIGHT_M))
    grid = build_tube_grid(axis, BARREL_RADIUS_M * np.interp(heights, *fractions), sides=96)
    points = grid.reshape(-1, 3)
    dust = smoothstep(0, 3, sample_noise_3d(rng, points, (0.04, 0.04, 0.2)) + sample_noise_3d(rng, points, 0.02) + 0.6)
    return [
        build_grid_surface(
            grid,
            blend_colours(_BARREL_BLUE, 0.16, 0.12 + 0.25 * dust).reshape(grid.shape),
            build_glossy_bsdf(0.4, 0.35),
        )
    ]


def build_destination_bay_markings(spec: SceneSpec) -> list[Geometry]:
    """Build the bay's lines in worn paint, through which the deck's colour shows."""
    lines = QuadBatch()
    for x0, y0, x1, y1 in compute_destination_bay_lines(spec):
        lines.add_quads("paint", [(x0, y0, -0.002), (x1, y0, -0.002), (x1, y1, -0.002), (x0, y1, -0.002)], 0)
    return lines.build_surfaces({"paint": (_build_worn_paint_material(spec.variant), _PAINT_TILE_M)})


def _build_worn_paint_material(variant: int) -> MitsubaPlugin:
    rng, deck = create_rng(variant, "bay"), make_vector(*get_roof_covering(variant).colour)
    paint = _BAY_AMBER if deck.mean() > _PALE_DECK_REFLECTANCE else _BAY_YELLOW
    opacity = 0.85 * smoothstep(-1.7, 0.4, generate_noise(rng, _PAINT_PX, 0.75))
    colours = paint * np.exp(0.13 * generate_noise(rng, _PAINT_PX, 1.1))[..., None]
    return build_diffuse_bsdf(build_bitmap_texture(blend_colours(0.6 * deck, colours, opacity).clip(0, 0.9)))


def build_rail(height_m: float) -> list[Geometry]:
    return [_convert_to_scuffed_surface(buildings.build_rail(height_m), create_rng(0, "rail"))] if height_m else []


def build_dummy(spec: SceneSpec) -> list[Geometry]:
    links = target.build_target_meshes(spec, FINE)
    standing = merge_meshes(
        links[bone.name].translate(bone.pivot) for bone in skeleton.build_bones(resolve_body_build(spec))
    )
    return [_convert_to_scuffed_surface(standing, create_rng(spec.variant, "dummy"))]


def _convert_to_scuffed_surface(mesh: Mesh, rng: Rng) -> SurfaceMesh:
    """Convert `mesh`, from the `game` look, to a surface with scuffed paint."""
    colours = 0.62 * (mesh.colours / 255) ** 2.2
    scuffs = smoothstep(
        0.2, 2, sample_noise_3d(rng, mesh.vertices, 0.04) + 0.6 * sample_noise_3d(rng, mesh.vertices, 0.2)
    )
    return SurfaceMesh(
        mesh.vertices, mesh.faces, blend_colours(colours, 0.4 * colours + 0.02, scuffs), build_glossy_bsdf(0.42, 0.4)
    )


def build_crate(spec: SceneSpec) -> list[Geometry]:
    """Build a crate of sawn boards on skids, each with its own region of the wood texture."""
    rng = create_rng(spec.variant, "crate")
    corners, uv, nails = [], [], QuadBatch()
    for transform, size in iter_crate_boards(rng, *compute_crate_size_m(spec)):
        local = (np.concatenate([CUBE, CUBE[:1] * (1, 1, 0)]) - 0.5) * size
        corners.append(transform(local))
        strip = (rng.randint(BOARDS_IN_TIMBER) + 0.5) / BOARDS_IN_TIMBER
        along_and_across = np.stack([local[..., 0], local[..., 1] + local[..., 2]], -1)
        uv.append(along_and_across / TIMBER_M + (rng.uniform(), strip))
        for end in (-1, 1):
            x, y = end * (size[0] / 2 - 0.035) + rng.normal(0, 0.006, 2), make_vector(-0.25, 0.25) * size[1]
            nails.add_box(
                "steel", (x, y, 0), (x + 0.006, y + 0.006, size[2] / 2 + 0.0005), (0.07, 0.05, 0.04), transform
            )
    points = np.concatenate(corners).reshape(-1, 3)
    faces = np.arange(len(points)).reshape(-1, 4)
    wood = build_glossy_bsdf(0.75, 0.15, build_bitmap_texture(generate_wood_texture(rng)))
    return [
        SurfaceMesh(points, faces, 0, wood, np.concatenate(uv), smooth=False),
        *nails.build_surfaces({"steel": (build_diffuse_bsdf(), 1)}),
    ]


def iter_crate_boards(
    rng: Rng, depth_m: float, width_m: float, height_m: float
) -> Iterator[tuple[RigidTransform, Array]]:
    """Yield each board's transform, with x along its grain and z outward, and its size."""
    tall_m, middle = height_m - _SKID_M, make_vector(0, 0, (height_m + _SKID_M) / 2)
    x, y, z = np.eye(3)
    sides = [(np.cross(z, normal), z, normal, width_m, tall_m, depth_m) for normal in (x, -x)]
    sides += [(np.cross(z, normal), z, normal, depth_m - 2 * _BOARD_M, tall_m, width_m) for normal in (y, -y)]
    for along, up, normal, span_m, side_height_m, separation_m in [
        *sides,
        (y, -x, z, width_m - 0.004, depth_m - 0.004, tall_m),
    ]:
        side = RigidTransform(np.stack([along, up, normal]), middle + normal * (separation_m / 2 - _BOARD_M / 2))
        for centre, turn_rad, length_m, breadth_m in _iter_panel_boards(span_m, side_height_m, braced=normal[2] == 0):
            misalignment = Rotation.from_euler(
                "xyz", rng.normal(0, (0.012, 0.001, 0.002)) + make_vector(0, 0, turn_rad)
            )
            transform = RigidTransform(misalignment.as_matrix().T @ side.axes, side(centre + rng.normal(0, 0.0006, 3)))
            yield transform, make_vector(length_m, breadth_m, _BOARD_M)
    for fraction in (-0.42, 0, 0.42):
        yield (
            RigidTransform(np.eye(3), make_vector(0, fraction * width_m, _SKID_M / 2)),
            make_vector(depth_m - 0.02, 0.09, _SKID_M),
        )


def _iter_panel_boards(span_m: float, height_m: float, braced: bool) -> Iterator[tuple[Array, float, float, float]]:
    """Yield the centre, rotation, length and breadth of each plank and batten of one side."""
    pitch_m = (height_m - 2 * _BOARD_M) / _PLANK_COUNT
    for plank in np.arange(_PLANK_COUNT) - (_PLANK_COUNT - 1) / 2:
        yield make_vector(0, plank * pitch_m, -_BOARD_M), 0, span_m - 2 * _BOARD_M, pitch_m - _GAP_M
    inner = make_vector(span_m, height_m) - 2 * _BATTEN_M
    for end in (-0.5, 0.5):
        yield make_vector(end * (span_m - _BATTEN_M), 0, 0), np.pi / 2, height_m, _BATTEN_M
        yield make_vector(0, end * (height_m - _BATTEN_M), 0), 0, inner[0] - _GAP_M, _BATTEN_M
    if braced:
        yield make_vector(0, 0, -0.004), np.arctan2(inner[1], inner[0]), np.hypot(*inner), _BATTEN_M


def generate_wood_texture(rng: Rng) -> Array:
    """Generate weathered pine boards, with the grain along the rows and growth rings that bend around knots."""
    across_m, along_m = np.indices(_TIMBER_PX) * (np.divide(TIMBER_M, _TIMBER_PX))[:, None, None]
    knots, bend = np.zeros(_TIMBER_PX), np.zeros(_TIMBER_PX)
    for row, column, radius_m in zip(*rng.uniform(0, 2, (2, 46)), rng.uniform(0.005, 0.014, 46), strict=True):
        row_slice = np.s_[max(int(row * 1024) - 90, 0) : int(row * 1024) + 90]
        distance = np.hypot(across_m[row_slice] - row, (along_m[row_slice] - column) / 1.5) / radius_m
        knots[row_slice] += smoothstep(1.2, 0.7, distance)
        bend[row_slice] += evaluate_gaussian(distance, 3)
    growth = across_m * 70 + 2.2 * generate_noise(rng, _TIMBER_PX, 2.4, 0.1, 900) + 1.6 * bend
    latewood = ndimage.gaussian_filter((growth % 1) ** 3, 0.6)
    board = (across_m / TIMBER_M[0] * BOARDS_IN_TIMBER).astype(int)
    age = rng.uniform(0.1, 0.7) + rng.normal(0, 0.2, BOARDS_IN_TIMBER)[board]
    colours = blend_colours(
        _FRESH_PINE, _WEATHERED_PINE, (age + 0.2 * generate_noise(rng, _TIMBER_PX, 1.4, 0.3)).clip(0, 1.2)
    )
    colours = blend_colours(
        colours, colours * make_vector(0.55, 0.43, 0.33), (0.8 * latewood + 1.4 * knots).clip(0, 1.4)
    )
    fibres = 0.09 * generate_noise(rng, _TIMBER_PX, 0.7, 0.05) - 0.35 * smoothstep(
        1, 2.6, generate_noise(rng, _TIMBER_PX, 1.3, 0.5)
    )
    return colours * (np.exp(fibres) * rng.uniform(0.8, 1.1, BOARDS_IN_TIMBER)[board])[..., None]
