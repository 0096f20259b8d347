"""Meshes of the surrounding city. The blocks straight ahead have no buildings, which would hide the drop."""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from rooftop_sim.shapes import textures
from rooftop_sim.shapes.buildings import Footprint, TexturedMesh, build_main_building, build_walls
from rooftop_sim.shapes.mesh import Mesh, build_box, build_ellipsoid, build_quads, merge_meshes
from rooftop_sim.shapes.textures import BLOCK_PITCH_M, FACADES, PAVEMENT_M, ROAD_HALF_M, STOREY_M
from rooftop_sim.world.variant import Colour, create_rng

_ROWS = range(-5, 11)
_COLUMNS = range(-8, 9)
_BLOCK_M = BLOCK_PITCH_M - 2 * (ROAD_HALF_M + PAVEMENT_M)
_DETAIL_RADIUS_M = 300
_GROUND_BLOCKS = 30

_CAR_COLOURS: tuple[Colour, ...] = (
    (244, 200, 30), (244, 200, 30), (204, 40, 36), (240, 240, 240), (240, 240, 240), (44, 84, 170), (40, 42, 48),
    (170, 176, 184),
)  # fmt: skip
_ROOF_COLOURS: tuple[Colour, ...] = ((132, 130, 126), (104, 104, 108), (158, 150, 138), (122, 106, 98))
_LEAF_COLOURS: tuple[Colour, ...] = ((72, 126, 54), (94, 144, 60), (58, 110, 58))
_GLASS: Colour = (36, 46, 60)


def _build_car(colour: Colour) -> Mesh:
    return merge_meshes(
        [
            build_box((-2.2, -0.92, 0.2), (2.2, 0.92, 0.95), colour),
            build_box((-1.5, -0.84, 0.95), (1.0, 0.84, 1.42), _GLASS),
            build_quads(Footprint(-1.15, -0.8, 0.5, 0.8).get_corners(1.5), colour),
        ]
    )


def _build_bus() -> Mesh:
    body = build_box((-5.5, -1.25, 0.3), (5.5, 1.25, 3.0), (206, 52, 44))
    top = build_quads(Footprint(-5.2, -1.05, 5.2, 1.05).get_corners(3.1), (232, 232, 228))
    return merge_meshes([body, top, build_box((-5.56, -1.31, 1.6), (5.56, 1.31, 2.5), _GLASS)])


def _build_tree(colour: Colour) -> Mesh:
    crown = [build_ellipsoid((0, 0, 4.6), (2.3, 2.3, 2.2), colour, 7), build_ellipsoid((0.9, 0.8, 5.8), 1.5, colour, 5)]
    return merge_meshes([build_box((-0.2, -0.2, 0), (0.2, 0.2, 3), (84, 62, 44)), *crown])


class _CityBuilder:
    """Accumulates the city's meshes, with the street at z = 0."""

    def __init__(self, variant: int, height_m: float) -> None:
        self.variant, self.height_m = variant, height_m
        self.shift_m = create_rng(variant, "grid").uniform(-7, 7)
        # From the robot's farthest position, the ground is visible beyond about twice the roof's height.
        self.open_rows = max(2, math.ceil(2.4 * height_m / BLOCK_PITCH_M))
        self.open_columns = int(height_m // 90)
        self.untextured_meshes: list[Mesh] = []
        self.walls: list[list[Mesh]] = [[] for _ in FACADES]
        self.cars = [_build_car(colour) for colour in _CAR_COLOURS]
        self.vehicles = [*self.cars, *self.cars, _build_bus()]
        self.trees = [_build_tree(colour) for colour in _LEAF_COLOURS]

    def get_block_footprint(self, row: int, column: int) -> Footprint:
        x, y = row * BLOCK_PITCH_M, column * BLOCK_PITCH_M + self.shift_m
        return Footprint(x - _BLOCK_M, y - _BLOCK_M / 2, x, y + _BLOCK_M / 2)

    def add_block(self, row: int, column: int) -> None:
        footprint = self.get_block_footprint(row, column)
        rng = create_rng(self.variant, f"block {row} {column}")
        is_ahead = abs(column) <= self.open_columns and row > 0
        is_near = math.hypot(footprint.x0, footprint.y0) < _DETAIL_RADIUS_M and (row >= 0 or abs(column) < 2)
        if is_near or (abs(column) < 2 and 0 < row < self.open_rows + 4):
            self.add_roadside(
                footprint, create_rng(self.variant, f"roadside {row} {column}"), planted=row >= self.open_rows
            )
        if is_ahead and row < self.open_rows and (self.open_rows - row + column) % 2:
            self.add_car_park(footprint, rng)
        elif is_ahead and row <= self.open_rows:
            self.add_park(footprint, rng)
        elif (row, column) != (0, 0):
            for lot in _iter_lots(footprint, rng):
                self.add_building(lot, self.sample_storey_count(row, column, rng) * STOREY_M, rng, detailed=is_near)

    def sample_storey_count(self, row: int, column: int, rng: np.random.RandomState) -> int:
        fraction = rng.uniform(0.35, 1.1)
        if row <= 0 or (row == 1 and abs(column) > 1):
            fraction *= 0.7  # Nothing between the sun and the roof may shade it.
        elif abs(column) <= self.open_columns and row < self.open_rows + 3:
            fraction *= 0.45
        elif row > 1 and rng.uniform() < 0.17:
            fraction = rng.uniform(1.3, 2.5)
        scale_m = self.height_m if row <= 0 else min(max(self.height_m, 18), 40 + 0.55 * self.height_m)
        return max(1, int(fraction * scale_m / STOREY_M))

    def add_building(self, lot: Footprint, height_m: float, rng: np.random.RandomState, *, detailed: bool) -> None:
        style, shift = rng.randint(len(FACADES)), rng.randint(textures.FACADE_CELLS)
        roofing = _ROOF_COLOURS[rng.randint(len(_ROOF_COLOURS))]
        tiers = [(lot, 0.0, height_m)]
        if height_m > 14 * STOREY_M and rng.uniform() < 0.6:
            step_m = height_m - rng.randint(2, 6) * STOREY_M
            tiers = [(lot, 0.0, step_m), (lot.inset(3), step_m, height_m)]
        for footprint, low_m, high_m in tiers:
            self.walls[style].append(build_walls(footprint, low_m, high_m, shift))
            if detailed:
                self.untextured_meshes.append(
                    footprint.inset(-0.3).build_box(high_m, high_m + 0.6, FACADES[style].wall)
                )
            self.untextured_meshes.append(
                build_quads(footprint.inset(0.4 * detailed).get_corners(high_m + 0.7 * detailed), roofing)
            )
        if detailed:
            top = tiers[-1][0].inset(3.5)
            for half_m, rise_m in ((2.4, 3.4), (1.2, 1.9), (0.9, 1.6)):
                x, y = rng.uniform(top.x0, top.x1), rng.uniform(top.y0, top.y1)
                self.untextured_meshes.append(
                    Footprint(x, y, x, y).inset(-half_m).build_box(height_m, height_m + rise_m, (190, 188, 182))
                )

    def add_roadside(self, footprint: Footprint, rng: np.random.RandomState, *, planted: bool) -> None:
        """Add traffic on the two lanes nearest to `footprint`, and trees on its pavement if `planted`."""
        parts = []
        for angle_deg in range(0, 360, 90):
            side_meshes = [
                self.vehicles[rng.randint(len(self.vehicles))].translate(
                    (along + rng.uniform(-1, 1), _BLOCK_M / 2 + PAVEMENT_M + lane_m, 0)
                )
                for lane_m in (1.8, 5.2)
                for along in (-18, -6, 6, 18)
                if rng.uniform() < 0.3
            ]
            # Trees in line with the edge would look like shrubs on the roof.
            if planted and angle_deg % 180 == 0 and abs(footprint.y0) < 2 * BLOCK_PITCH_M:
                trees = [self.sample_tree(along, _BLOCK_M / 2 + 2.4, rng) for along in (-9, 1, 11, 21)]
                side_meshes += [tree.scale((-1 if angle_deg else 1, 1, 1)) for tree in trees]
            parts += [mesh.rotate_about_axis("z", angle_deg) for mesh in side_meshes]
        if parts:
            self.untextured_meshes.append(
                merge_meshes(parts).translate(((footprint.x0 + footprint.x1) / 2, (footprint.y0 + footprint.y1) / 2, 0))
            )

    def sample_tree(self, x_m: float, y_m: float, rng: np.random.RandomState) -> Mesh:
        return self.trees[rng.randint(len(self.trees))].scale(rng.uniform(0.75, 1.1)).translate((x_m, y_m, 0))

    def add_car_park(self, footprint: Footprint, rng: np.random.RandomState) -> None:
        self.untextured_meshes.append(build_quads(footprint.get_corners(0.1), (100, 102, 106)))
        for x in footprint.x0 + np.array([4, 17, 22.5, 35, 46]):
            for y in np.arange(footprint.y0 + 2, footprint.y1 - 3, 2.9):
                self.untextured_meshes.append(
                    build_quads(Footprint(x - 2.5, y - 0.08, x + 2.5, y + 0.08).get_corners(0.2), (226, 226, 220))
                )
                if rng.uniform() < 0.45:
                    self.untextured_meshes.append(self.cars[rng.randint(len(self.cars))].translate((x, y + 1.45, 0.1)))

    def add_park(self, footprint: Footprint, rng: np.random.RandomState) -> None:
        x, y = (footprint.x0 + footprint.x1) / 2, (footprint.y0 + footprint.y1) / 2
        self.untextured_meshes.append(build_quads(footprint.get_corners(0.1), (112, 152, 80)))
        for path in (
            Footprint(footprint.x0, y - 1.5, footprint.x1, y + 1.5),
            Footprint(x - 1.5, footprint.y0, x + 1.5, footprint.y1),
        ):
            self.untextured_meshes.append(build_quads(path.get_corners(0.25), (204, 192, 164)))
        for _ in range(12):
            self.untextured_meshes.append(
                self.sample_tree(rng.uniform(x + 4, footprint.x1), rng.uniform(footprint.y0, footprint.y1), rng)
            )

    def build_ground(self) -> Mesh:
        """Build the ground. Nearby tiles are small, since rasterising time grows with a triangle's bounding box."""
        edges = [-_GROUND_BLOCKS, -9, *range(-4, 6), 10, _GROUND_BLOCKS]
        spans = list(pairwise(edges))
        cells = np.array([Footprint(x0, y0, x1, y1).get_corners(0) for x0, x1 in spans for y0, y1 in spans])
        origin = (ROAD_HALF_M + PAVEMENT_M, self.shift_m + BLOCK_PITCH_M / 2, 0)
        return build_quads(cells * BLOCK_PITCH_M + origin, uv=cells[..., :2] + _GROUND_BLOCKS + 1)


def _iter_lots(footprint: Footprint, rng: np.random.RandomState) -> Iterator[Footprint]:
    x = footprint.x0 + _BLOCK_M * rng.uniform(0.38, 0.62)
    for x0, x1 in ((footprint.x0, x), (x, footprint.x1)):
        y = footprint.y0 + _BLOCK_M * rng.uniform(0.36, 0.64)
        yield Footprint(x0, footprint.y0, x1, y).inset(0.6)
        yield Footprint(x0, y, x1, footprint.y1).inset(0.6)


def build_city_meshes(
    variant: int, height_m: float, block_filter: Callable[[int, int], bool] | None = None
) -> list[TexturedMesh]:
    """Build all static meshes except the rail, with the ground last.

    `block_filter` does not alter the blocks it keeps.
    """
    builder = _CityBuilder(variant, height_m)
    for row, column in sorted(
        ((row_index, column_index) for row_index in _ROWS for column_index in _COLUMNS),
        key=lambda block: math.hypot(*block),
    ):
        if block_filter is None or block_filter(row, column):
            builder.add_block(row, column)
    rng = create_rng(variant, "textures")
    street_level: list[TexturedMesh] = [
        (merge_meshes(meshes), textures.generate_facade_texture(style, rng, cell_px=32))
        for style, meshes in zip(FACADES, builder.walls, strict=True)
    ]
    street_level += [
        (merge_meshes(builder.untextured_meshes), None),
        (builder.build_ground(), textures.generate_street_texture(rng)),
    ]
    return build_main_building(variant, height_m) + [
        (mesh.translate((0, 0, -height_m)), texture) for mesh, texture in street_level
    ]
