"""The city's layout: a grid of blocks, warped so that streets curve and no two facades are parallel."""

import itertools

import numpy as np

from rooftop_sim.shapes.buildings import ROOF, Footprint
from rooftop_sim.traced.city import streets
from rooftop_sim.traced.city.buildings import add_building
from rooftop_sim.traced.city.facades import WALL_COLOURS
from rooftop_sim.traced.city.streets import BLOCK_M, HALF_ROAD_M
from rooftop_sim.traced.materials import (
    MitsubaPlugin,
    build_bitmap_texture,
    build_diffuse_bsdf,
    build_dirt_bsdf,
    build_glossy_bsdf,
)
from rooftop_sim.traced.meshes import Geometry, QuadBatch, RigidTransform, convert_grid_to_quads
from rooftop_sim.traced.procedural import Array, Rng, generate_noise, make_vector, smoothstep
from rooftop_sim.world.variant import create_rng

# The maximum distance of each level of detail.
_LEAVES_M, _FITTINGS_M, _TRAFFIC_M, _WINDOWS_M, _HORIZON_M = 260, 330, 480, 1000, 4200
_PAVEMENT_M = 4.0


def build_city(variant: int, height_m: float) -> list[Geometry]:
    """Build the city below a roof at `height_m`, and the building under that roof."""
    rng, quads = create_rng(variant, "city"), QuadBatch()
    grid_transform = RigidTransform.from_heading(rng.choice([-1, 1]) * rng.uniform(0.2, 0.45), (-8, 0, -height_m))
    downtown, phase = make_vector(rng.uniform(1200, 2000), rng.uniform(-700, 700)), rng.uniform(0, 2 * np.pi)
    for row, column in itertools.product(range(46), range(-50, 50)):
        x, y = row * BLOCK_M[0], column * BLOCK_M[1]
        block = Footprint(x, y, x + BLOCK_M[0], y + BLOCK_M[1]).inset(HALF_ROAD_M)
        centre = grid_transform(make_vector(x + BLOCK_M[0] / 2, y + BLOCK_M[1] / 2, 0))[:2]
        distance_m = float(np.linalg.norm(centre))
        if abs(centre[1] - 0.25 * centre[0]) > 0.92 * centre[0] + 100 or distance_m > _HORIZON_M:
            continue
        if distance_m > _WINDOWS_M:
            _add_distant_block(quads, rng, block, centre, downtown)
        else:
            _add_block(quads, rng, block, distance_m, open_ground=row == 0 and column in (-1, 0))
    ticks = 130 * np.sinh(np.linspace(-4.4, 4.4, 260))
    quads.add_quads(
        "road", convert_grid_to_quads(np.stack(np.broadcast_arrays(ticks[120:, None], ticks, 0.0), -1)), 0.1
    )
    main_building = QuadBatch()
    main_building.add_box("plain", (ROOF.x0, ROOF.y0, -height_m), (ROOF.x1, ROOF.y1, 0), 0.25)
    warped_surfaces = quads.build_surfaces(
        _build_city_materials(rng), lambda points: grid_transform(_warp_city_grid(points, phase))
    )
    return warped_surfaces + main_building.build_surfaces({"plain": (build_diffuse_bsdf(), 1)})


def _add_block(quads: QuadBatch, rng: Rng, block: Footprint, distance_m: float, open_ground: bool) -> None:
    quads.add_box("pavement", (block.x0, block.y0, 0), (block.x1, block.y1, 0.14), (0.36, 0.345, 0.32))
    land = block.inset(_PAVEMENT_M)
    if distance_m < _TRAFFIC_M:
        streets.add_kerbside_objects(quads, rng, block, distance_m < _LEAVES_M)
    if open_ground:  # No roof stands just beyond the edge: the street must be seen, to show the drop.
        streets.add_car_park(quads, rng, land)
        return
    bounds = np.linspace(land.x0, land.x1, rng.randint(4, 8))
    bounds[1:-1] += rng.uniform(-3, 3, len(bounds) - 2)
    middle = (land.y0 + land.y1) / 2
    for x0, x1 in itertools.pairwise(bounds):
        for y0, y1 in ((land.y0, middle - rng.uniform(0, 4)), (middle + rng.uniform(0, 4), land.y1)):
            _add_building_lot(quads, rng, Footprint(x0, y0, x1, y1), distance_m)


def _add_building_lot(quads: QuadBatch, rng: Rng, lot: Footprint, distance_m: float) -> None:
    if rng.uniform() < 0.17:
        quads.add_box("roof", (lot.x0, lot.y0, 0), (lot.x1, lot.y1, 0.2), (0.09, 0.1, 0.04))
        for x, y in rng.uniform((lot.x0, lot.y0), (lot.x1, lot.y1), (6, 2)):
            streets.add_tree(quads, rng, x, y, distance_m < _LEAVES_M)
        return
    top_m = float(np.clip(rng.lognormal(2.72, 0.42), 6, 36))
    if distance_m > 170 and rng.uniform() < 0.025:
        top_m = rng.uniform(42, 62 + 0.04 * distance_m)
    front, left, right = rng.uniform(0, (1, 2, 2))
    add_building(
        quads,
        rng,
        Footprint(lot.x0 + front, lot.y0 + left, lot.x1 - 0.45, lot.y1 - right),
        top_m,
        distance_m < _FITTINGS_M,
    )


def _add_distant_block(quads: QuadBatch, rng: Rng, block: Footprint, centre: Array, downtown: Array) -> None:
    """Add plain boxes, which are greener and lower towards the outskirts and tall near `downtown`."""
    greenness = np.sin(centre[0] / 310) * np.sin(centre[1] / 240 + 1) + np.linalg.norm(centre) / 4500
    tree_count, house_count = int(np.clip(10 + 25 * greenness, 2, 30)), 9
    x, y, radius = rng.uniform((block.x0, block.y0, 4), (block.x1, block.y1, 9), (tree_count, 3)).T
    greens = make_vector(0.04, 0.06, 0.025) * rng.uniform(0.6, 1.4, (tree_count, 1))
    quads.add_box("plain", (x - radius, y - radius, 0), (x + radius, y + radius, 6 + 1.6 * radius), greens)
    x, y, lengths, widths = rng.uniform(
        (block.x0, block.y0, 12, 12), (block.x1 - 15, block.y1 - 15, 32, 32), (house_count, 4)
    ).T
    centrality = np.exp(-((centre - downtown) ** 2).sum() / 450**2)
    heights = rng.lognormal(2.6 - 0.45 * greenness + centrality, 0.47, house_count)
    walls = WALL_COLOURS[rng.randint(len(WALL_COLOURS), size=house_count)] * 0.8 + 0.08
    quads.add_box("distant", (x, y, 0), (x + lengths, y + widths, heights), walls)


def _warp_city_grid(points: Array, phase: float) -> Array:
    x, y, z = points.T
    hills = 55 + 40 * np.sin(y / 700 + phase) + 16 * np.sin(y / 230 + x / 400)
    sway_x = 16 * smoothstep(20, 200, x) * np.sin(y / 95)
    sway_y = 42 * smoothstep(90, 420, x) * np.sin(x / 170 + y / 260 + phase)
    return np.stack([x + sway_x, y + sway_y, z + smoothstep(1100, _HORIZON_M, np.hypot(x, y)) * hills], 1)


def _build_city_materials(rng: Rng) -> dict[str, tuple[MitsubaPlugin, Array]]:
    shape = 768, 768
    streaks = 0.17 * generate_noise(rng, shape, 1.25) + 0.15 * generate_noise(rng, shape, 1.0, 12)
    ponding = 0.14 * generate_noise(rng, shape, 1.3) + 0.3 * smoothstep(
        0.5, 1.1, generate_noise(rng, shape, 1.6, largest_px=140)
    )
    slabs = np.kron(rng.normal(0, 0.1, (32, 32)), np.ones((24, 24)))
    windows = np.kron(rng.uniform(0.5, 1.2, (16, 16)), np.pad(np.ones((4, 5)), ((2, 2), (1, 2))))
    return {
        "wall": (build_dirt_bsdf(0.3 + streaks), 50),
        "roof": (build_dirt_bsdf(0.25 + ponding + 0.17 * (np.arange(shape[1]) % 16 == 0)), 60),
        "tiles": (
            build_dirt_bsdf(0.25 + 0.25 * generate_noise(rng, shape, 0.9) + 0.25 * (np.arange(shape[1]) % 8 < 3)),
            55,
        ),
        "pavement": (build_dirt_bsdf(0.3 + 0.16 * generate_noise(rng, shape, 1.1) + slabs), 48),
        "distant": (build_dirt_bsdf(windows), 52),
        "road": (
            build_diffuse_bsdf(build_bitmap_texture(streets.generate_asphalt_texture(rng))),
            2 * make_vector(*BLOCK_M),
        ),
        "plain": (build_diffuse_bsdf(), 1),
        "glass": (build_glossy_bsdf(0.05, 1.0), 1),
        "mirror": (build_glossy_bsdf(0.06, 1.0, metallic=0.85), 1),
        "paint": (build_glossy_bsdf(0.22, 0.7), 1),
    }
