"""Tileable textures for walls, streets and the roof. They use only array arithmetic, so no library can alter them."""

from dataclasses import dataclass

import numpy as np

from rooftop_sim.shapes.mesh import FloatArray, Pixels
from rooftop_sim.world.variant import Colour

BAY_M = 3.0
STOREY_M = 3.3
FACADE_CELLS = 8
"""The number of bays, and of storeys, in one tile of a facade."""

BLOCK_PITCH_M = 72.0
ROAD_HALF_M = 7.0
PAVEMENT_M = 4.0

SLAB_M = 0.6
ROOF_SLABS = 6


@dataclass(frozen=True)
class FacadeTextureStyle:
    """A wall style. `width` and `height` are a window's size as fractions of its bay and its storey."""

    wall: Colour
    glass: Colour
    width: float
    height: float


FACADES = (
    FacadeTextureStyle((172, 96, 72), (52, 68, 88), 0.52, 0.54),
    FacadeTextureStyle((222, 204, 168), (62, 80, 102), 0.6, 0.52),
    FacadeTextureStyle((232, 230, 222), (58, 78, 100), 0.68, 0.5),
    FacadeTextureStyle((128, 150, 170), (70, 112, 150), 0.94, 0.7),
    FacadeTextureStyle((178, 176, 172), (48, 62, 80), 1.0, 0.44),
    FacadeTextureStyle((196, 150, 112), (56, 66, 82), 0.48, 0.58),
    FacadeTextureStyle((150, 170, 168), (62, 112, 122), 0.9, 0.74),
)


def _convert_to_uint8(image: FloatArray) -> Pixels:
    return np.clip(image, 0, 255).astype(np.uint8)


def generate_value_noise(rng: np.random.RandomState, size: int, cell_count: int) -> FloatArray:
    """Generate tileable value noise in [0, 1], `size` pixels square."""
    field = rng.random_sample((cell_count, cell_count))
    coordinates = np.arange(size) * cell_count / size
    index, fraction = coordinates.astype(int), (coordinates % 1)[:, None]
    fraction = fraction * fraction * (3 - 2 * fraction)
    for _ in range(2):
        field = (field[index] * (1 - fraction) + field[(index + 1) % cell_count] * fraction).T
    return field


def generate_facade_texture(style: FacadeTextureStyle, rng: np.random.RandomState, cell_px: int) -> Pixels:
    """Generate a grid of windows with random brightness and blinds."""
    cell_v, cell_u = (np.mgrid[:cell_px, :cell_px] + 0.5) / cell_px
    centre_distance, window_v = abs(cell_u - 0.5), (cell_v - 0.47) / style.height + 0.5
    is_window_column = centre_distance < style.width / 2
    is_glass = is_window_column & (window_v > 0) & (window_v < 1)
    wall = np.ones((cell_px, cell_px, 3)) * style.wall
    wall[cell_v > 0.94] *= 0.84
    wall[(centre_distance < style.width / 2 + 0.03) & (window_v >= 1) & (window_v < 1.09)] = (224, 220, 210)
    is_frame = is_glass & ((centre_distance < 0.016) | (centre_distance > style.width / 2 - 0.02))
    rows = []
    for _ in range(FACADE_CELLS):
        cells = []
        for tone, blind in rng.random_sample((FACADE_CELLS, 2)):
            cell = wall.copy()
            cell[is_glass] = np.multiply(style.glass, 0.8 + 0.55 * tone + 0.3 * (0.5 - window_v[is_glass, None]))
            if blind < 0.2 and style.height < 0.6:
                cell[is_glass & (window_v < 0.3 + 2.5 * blind)] = (190, 184, 164)
            cell[is_frame] = np.add(style.wall, 200) / 2.3
            cell[is_glass & (window_v < 0.1)] *= 0.55
            cells.append(cell)
        rows.append(np.concatenate(cells, axis=1))
    image = np.concatenate(rows)
    return _convert_to_uint8(image * (0.95 + 0.08 * generate_value_noise(rng, len(image), 12))[..., None])


def generate_street_texture(rng: np.random.RandomState) -> Pixels:
    """Generate one block with half of each adjacent road: lanes, crossings, kerbs and pavement."""
    size = 720
    offset = BLOCK_PITCH_M / 2 - abs((np.arange(size) + 0.5) * BLOCK_PITCH_M / size - BLOCK_PITCH_M / 2)
    across, along = np.minimum.outer(offset, offset), np.maximum.outer(offset, offset)
    image = np.full((size, size, 3), (84.0, 86.0, 92.0))
    image[across > ROAD_HALF_M] = (182, 178, 168)
    image[abs(across - ROAD_HALF_M) < 0.2] = (208, 206, 200)
    road, paint = across < ROAD_HALF_M - 0.4, (236, 236, 230)
    open_road = along > ROAD_HALF_M + 6
    image[open_road & (across < 0.22)] = (232, 190, 56)
    image[open_road & (abs(across - ROAD_HALF_M / 2) < 0.12) & (along % 6 < 3)] = paint
    image[road & (abs(along - ROAD_HALF_M - 2.4) < 1.7) & (across % 1.4 > 0.7)] = paint
    image[road & (abs(along - ROAD_HALF_M - 5.6) < 0.2)] = paint
    return _convert_to_uint8(image * (0.94 + 0.1 * generate_value_noise(rng, size, 18))[..., None])


def generate_paving_texture(rng: np.random.RandomState) -> Pixels:
    """Generate the roof's weathered slabs."""
    slab_px = 160
    size = slab_px * ROOF_SLABS
    tone = np.kron(rng.uniform(0.96, 1.04, (ROOF_SLABS, ROOF_SLABS)), np.ones((slab_px, slab_px)))
    tone *= (
        0.91
        + 0.09 * generate_value_noise(rng, size, 7)
        + 0.05 * generate_value_noise(rng, size, 31)
        + 0.04 * generate_value_noise(rng, size, 240)
    )
    joint = np.arange(size) % slab_px < 3
    tone[joint[:, None] | joint] *= 0.64
    warmth = rng.uniform(0, 1)
    return _convert_to_uint8(tone[..., None] * (160 + 10 * warmth, 158 + 3 * warmth, 155 - 9 * warmth))


def generate_hazard_texture() -> Pixels:
    """Generate one tile of diagonal yellow and black stripes."""
    rows, columns = np.mgrid[:128, :256]
    return np.where(((columns + rows) % 256 < 128)[..., None], (240, 192, 30), (36, 36, 38)).astype(np.uint8)
