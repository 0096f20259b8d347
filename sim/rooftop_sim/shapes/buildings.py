"""Meshes of the main building, its guard rail, and the walls that all buildings use."""

from dataclasses import dataclass

import numpy as np

from rooftop_sim.shapes import textures
from rooftop_sim.shapes.mesh import Mesh, Pixels, build_box, build_capsule, build_quads, merge_meshes
from rooftop_sim.world.layout import RAIL_RADIUS_M, ROOF_DEPTH_M, ROOF_HALF_WIDTH_M
from rooftop_sim.world.variant import Colour, create_rng

type TexturedMesh = tuple[Mesh, Pixels | None]
"""A mesh and its texture, or None if it uses vertex colours."""

_STRIPE_M = 0.2
_COPING_M = 0.22
_CONCRETE: Colour = (196, 194, 186)
_RAIL_YELLOW: Colour = (250, 200, 30)
_POST_PITCH_M = 1.36
_BALUSTERS_PER_POST = 8


@dataclass(frozen=True)
class Footprint:
    """An axis-aligned rectangle in the ground plane."""

    x0: float
    y0: float
    x1: float
    y1: float

    def inset(self, margin_m: float) -> Footprint:
        """Return the rectangle shrunk by `margin_m` on every side."""
        return Footprint(self.x0 + margin_m, self.y0 + margin_m, self.x1 - margin_m, self.y1 - margin_m)

    def get_corners(self, z_m: float) -> list[tuple[float, float, float]]:
        """Return the corners at height `z_m`, anticlockwise from above."""
        return [(self.x0, self.y0, z_m), (self.x1, self.y0, z_m), (self.x1, self.y1, z_m), (self.x0, self.y1, z_m)]

    def build_box(self, low_m: float, high_m: float, colour: Colour) -> Mesh:
        """Extrude the rectangle from `low_m` to `high_m`."""
        return build_box((self.x0, self.y0, low_m), (self.x1, self.y1, high_m), colour)


ROOF = Footprint(-ROOF_DEPTH_M, -ROOF_HALF_WIDTH_M, 0, ROOF_HALF_WIDTH_M)


def build_walls(footprint: Footprint, low_m: float, high_m: float, shift: int = 0) -> Mesh:
    """Build four walls on `footprint`, each with a whole number of bays, with storeys aligned to the top."""
    low, high = footprint.get_corners(low_m), footprint.get_corners(high_m)
    # Texture coordinates stay positive, as the rasteriser needs.
    top = 32 + shift / textures.FACADE_CELLS
    bottom = top - (high_m - low_m) / textures.STOREY_M / textures.FACADE_CELLS
    corners, uv = [], []
    for side, length_m in enumerate((footprint.x1 - footprint.x0, footprint.y1 - footprint.y0) * 2):
        next_side = (side + 1) % 4
        left = (shift + 3 * side) / textures.FACADE_CELLS
        right = left + max(1, round(length_m / textures.BAY_M)) / textures.FACADE_CELLS
        corners += [low[side], low[next_side], high[next_side], high[side]]
        uv += [(left, bottom), (right, bottom), (right, top), (left, top)]
    return build_quads(corners, uv=uv)


def build_main_building(variant: int, height_m: float) -> list[TexturedMesh]:
    """Build the robot's building: paving, a striped edge without a parapet, stair bulkheads and air conditioners."""
    rng = create_rng(variant, "home")
    style = textures.FACADES[(0, 1, 5)[variant % 3]]
    deck = Footprint(ROOF.x0, ROOF.y0, -_STRIPE_M, ROOF.y1).get_corners(0)
    repeat_m = textures.SLAB_M * textures.ROOF_SLABS
    deck_uv = [(20 + (x + _STRIPE_M) / repeat_m, 20.08 + y / repeat_m) for x, y, _ in deck]
    stripe = Footprint(-_STRIPE_M, ROOF.y0, 0, ROOF.y1).get_corners(0)
    stripe_uv = [(50 + y / 0.5, 0.01 - 0.98 * x / _STRIPE_M) for x, y, _ in stripe]
    coping = build_walls(ROOF, -_COPING_M, 0)
    fittings = [build_quads(coping.vertices, _CONCRETE)]
    for side in (1, -1):
        fittings.append(_build_stair_bulkhead().scale((1, side, 1)).translate((-17.5, side * 10, 0)))
        fittings += [_build_air_conditioner().translate((x, side * 14.5, 0)) for x in (-7.0, -9.2)]
    return [
        (build_quads(deck, uv=deck_uv), textures.generate_paving_texture(rng)),
        (build_quads(stripe, uv=stripe_uv), textures.generate_hazard_texture()),
        (build_walls(ROOF, -height_m, -_COPING_M), textures.generate_facade_texture(style, rng, cell_px=112)),
        (merge_meshes(fittings), None),
    ]


def _build_stair_bulkhead() -> Mesh:
    return merge_meshes(
        [
            build_box((-2.5, -2, 0), (2.5, 2, 2.8), (200, 184, 158)),
            build_box((-2.7, -2.2, 2.8), (2.7, 2.2, 2.98), (104, 104, 108)),
            build_box((2.5, -0.5, 0), (2.54, 0.5, 2.1), (58, 88, 122)),
        ]
    )


def _build_air_conditioner() -> Mesh:
    slats = [build_box((-0.6, -0.52, z), (0.6, 0.52, z + 0.05), (84, 88, 94)) for z in np.arange(0.25, 0.9, 0.12)]
    return merge_meshes([build_box((-0.75, -0.5, 0), (0.75, 0.5, 1.05), (198, 202, 206)), *slats])


def build_rail(height_m: float) -> Mesh:
    """Build the posts, hand rail, two lower rails and balusters along the whole edge."""
    x, radius = -RAIL_RADIUS_M, min(RAIL_RADIUS_M, height_m / 2)
    top_m = height_m - radius
    half_post_count = int(ROOF_HALF_WIDTH_M / _POST_PITCH_M + 0.5)
    post_ys = [(index + 0.5) * _POST_PITCH_M for index in range(-half_post_count, half_post_count)]
    parts = []
    for y in post_ys:
        parts.append(build_capsule((x, y, 0), (x, y, top_m), radius, _RAIL_YELLOW, 10))
        parts.append(build_box((x - 0.09, y - 0.07, 0), (0, y + 0.07, min(0.02, height_m)), (150, 152, 156)))
    for y in post_ys[:-1]:
        for fraction, thickness in ((1, 1), (0.56, 0.7), (0.12, 0.7)):
            start, end = (x, y, top_m * fraction), (x, y + _POST_PITCH_M, top_m * fraction)
            parts.append(build_capsule(start, end, radius * thickness, _RAIL_YELLOW, 10))
        for index in range(1, _BALUSTERS_PER_POST):
            baluster_y = y + index * _POST_PITCH_M / _BALUSTERS_PER_POST
            parts.append(
                build_box(
                    (x - 0.008, baluster_y - 0.008, top_m * 0.12),
                    (x + 0.008, baluster_y + 0.008, top_m),
                    (226, 176, 24),
                )
            )
    return merge_meshes(parts)
