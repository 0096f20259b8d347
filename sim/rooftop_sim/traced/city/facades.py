"""Building facades. Windows are geometry: each pane has its own tilt, brightness and blind."""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from PIL import ImageFont

from rooftop_sim.traced.meshes import QuadBatch, RigidTransform
from rooftop_sim.traced.procedural import Array, Rng, make_vector

_BRICKS = ((0.24, 0.135, 0.095), (0.17, 0.1, 0.075), (0.31, 0.21, 0.15), (0.36, 0.26, 0.19), (0.27, 0.125, 0.08))
_STONES = ((0.44, 0.34, 0.24), (0.52, 0.46, 0.37), (0.43, 0.41, 0.37), (0.3, 0.29, 0.275), (0.48, 0.39, 0.29))
_PLASTERS = (
    (0.66, 0.64, 0.6),
    (0.72, 0.7, 0.66),
    (0.68, 0.62, 0.5),
    (0.62, 0.6, 0.58),
    (0.6, 0.5, 0.33),
    (0.6, 0.45, 0.37),
)
WALL_COLOURS = np.array([*_BRICKS, *_STONES, *_PLASTERS])
_SIGNS = np.array([(0.4, 0.03, 0.02), (0.02, 0.08, 0.3), (0.02, 0.02, 0.02), (0.02, 0.15, 0.07), (0.03, 0.2, 0.35)])
_SIGN_TEXTS = (
    "HOTEL",
    "MARKET",
    "PARKING",
    "STORAGE",
    "BAKERY",
    "OFFICES",
    "LAUNDRY",
    "CAFE",
    "TO LET",
    "BOOKS",
    "TILES",
)
_PIER_M = 0.22


@dataclass(frozen=True)
class FacadeStyle:
    colour: Array
    bay_m: float
    storey_m: float
    glazed_width: float
    glazed_height: float
    """A window's size as fractions of its bay and its storey."""
    tint: Array

    @classmethod
    def sample_style(cls, rng: Rng, height_m: float) -> Self:
        colour, kind = WALL_COLOURS[rng.randint(len(WALL_COLOURS))] * rng.uniform(0.8, 1.15), rng.uniform()
        glazed = (rng.uniform(0.35, 0.7), rng.uniform(0.42, 0.6)) if kind < 0.82 else (0.96, 0.48)
        if height_m > 45 and kind > 0.6:
            glazed, colour = (0.97, 0.78), make_vector(0.9, 1, 1.08) * rng.uniform(0.05, 0.3)
        tint = make_vector(0.11, 0.15, 0.175) * rng.uniform(0.5, 1.5)
        return cls(colour, rng.uniform(2.1, 3.6), rng.uniform(2.9, 3.7), *glazed, tint)

    @property
    def is_banded(self) -> bool:
        return self.glazed_width > 0.9

    @property
    def is_curtain_wall(self) -> bool:
        return self.is_banded and self.glazed_height > 0.7


class FacadeBuilder:
    """Builds one facade. In its local coordinates, x runs along the wall and y points out of it."""

    def __init__(
        self,
        quads: QuadBatch,
        rng: Rng,
        transform: RigidTransform,
        width_m: float,
        heights_m: Array,
        style: FacadeStyle,
    ):
        self._quads, self._rng, self._transform, self._style = quads, rng, transform, style
        self._width, (self._base, self._top) = width_m, heights_m
        bay_count, floor_count = (
            max(1, round(width_m / style.bay_m)),
            max(1, int((self._top - self._base - 0.6) / style.storey_m)),
        )
        self._bay = width_m / bay_count
        self._lines, self._floors = (
            np.arange(bay_count + 1) * self._bay,
            self._base + np.arange(floor_count + 1) * style.storey_m,
        )
        from_corner = np.minimum(np.arange(bay_count + 1), np.arange(bay_count + 1)[::-1])
        rhythm = 1 + (not style.is_banded) * rng.choice([0, 0.45]) * np.cos(from_corner * 2 * np.pi / rng.randint(2, 4))
        self._piers = self._bay * (1 - style.glazed_width) / 2 * rhythm + 0.03
        self._spandrel = style.storey_m * (1 - style.glazed_height)
        self._x, self._sill = (
            grid.ravel() for grid in np.meshgrid(self._lines[:-1], self._floors[:-1] + self._spandrel)
        )
        self._lintel = self._sill + style.storey_m - self._spandrel

    def _add_slab(self, material: str, xs: Array, zs: Array, out_m: Array, colour: Array, from_m: float = 0) -> None:
        self._quads.add_box(material, (xs[0], from_m, zs[0]), (xs[1], out_m, zs[1]), colour, self._transform)

    def add_structure(self) -> None:
        """Add the piers and spandrels in front of the glass, and occasional bays without windows."""
        rng, style, lines, floors = self._rng, self._style, self._lines, self._floors
        bays = np.arange(len(lines) - 1)
        windowless_xs = lines[:-1][(np.minimum(bays, bays[::-1]) % 4 == rng.randint(7)) & (not style.is_banded)]
        shade = style.colour * rng.uniform(0.75, 1.2)
        self._add_slab(
            "wall",
            (windowless_xs, windowless_xs + self._bay),
            (self._base, self._top + 0.1),
            rng.uniform(0.35, 0.7),
            shade,
        )
        piers = np.maximum(lines - self._piers, -0.2), np.minimum(lines + self._piers, self._width + 0.2)
        self._add_slab("wall", piers, (self._base, self._top), _PIER_M, style.colour)
        tops = np.where(floors == floors[-1], self._top, floors + self._spandrel)
        shades = style.colour * rng.choice([0.95, 0.95, 0.7, 1.2]) * rng.uniform(0.93, 1.05, (len(floors), 1))
        self._add_slab("wall", (0, self._width), (floors, tops), _PIER_M + (0.04 if style.is_banded else -0.02), shades)

    def add_windows(self) -> None:
        rng, window_count, is_curtain_wall = self._rng, len(self._x), self._style.is_curtain_wall
        if is_curtain_wall:
            self._quads.add_quads(
                "mirror",
                self._build_panes(self._sill, 0.04),
                self._style.tint * rng.uniform(0.8, 1.2, (window_count, 1)),
            )
        else:
            interior_colours = make_vector(1, 1.1, 1.15) * rng.lognormal(-3.7, 0.7, (window_count, 1))
            self._quads.add_quads("glass", self._build_panes(self._sill, 0.04), interior_colours)
        has_blind = rng.uniform(size=window_count) < (0.12 if is_curtain_wall else rng.uniform(0.25, 0.65))
        blind_bottoms = self._lintel - rng.uniform(0.15, 1, window_count) * (self._lintel - self._sill)
        blind_colours = (
            make_vector(1, 0.98, 0.9)
            * rng.uniform(0.1, 0.5, (window_count, 1))
            * rng.uniform(0.88, 1.12, (window_count, 3))
        )
        self._quads.add_quads("glass", self._build_panes(blind_bottoms, 0.08)[has_blind], blind_colours[has_blind])

    def _build_panes(self, low: Array, out_m: float) -> Array:
        swing, lean = self._rng.normal(0, 0.008, (2, len(self._x)))
        left, right, high = self._x, self._x + self._bay, self._lintel
        corners = ((left, swing, low), (right, -swing, low), (right, lean - swing, high), (left, lean + swing, high))
        return self._transform(np.stack([np.stack([x, out_m + y, z], 1) for x, y, z in corners], 1))

    def add_facade_details(self) -> None:
        """Add the near-range details: frames, sills, cornices, air conditioners, balconies and pipes."""
        rng, x, sill, bay, top = self._rng, self._x, self._sill, self._bay, self._top
        trim, stone = np.full(3, rng.choice([0.04, 0.45, 0.6])), self._style.colour * 0.5 + 0.24
        mullions, pipes = self._lines[:-1] + bay / 2, rng.uniform(0, self._width, 2)
        self._add_slab("plain", (mullions - 0.04, mullions + 0.04), (self._base, top), 0.13, trim)
        self._add_slab("plain", (pipes, pipes + 0.13), (self._base, top - 0.5), 0.38, 0.08)
        if self._style.is_banded:
            return
        transoms = np.unique(0.4 * sill + 0.6 * self._lintel)
        self._add_slab("plain", (0, self._width), (transoms, transoms + 0.07), 0.12, trim)
        inset = self._piers.mean() - 0.1
        self._add_slab("wall", (x + inset, x + bay - inset), (sill - 0.16, sill), 0.33, stone)
        cornices = make_vector(top - 0.5, self._base + self._style.storey_m + 0.1)
        self._add_slab("wall", (-0.4, self._width + 0.4), (cornices, cornices + 0.38), make_vector(0.6, 0.36), stone)
        has_air_conditioner = rng.uniform(size=len(x)) < rng.uniform(0, 0.3)
        left, low = (
            x[has_air_conditioner] + rng.uniform(0, bay - 0.8, has_air_conditioner.sum()),
            sill[has_air_conditioner] - rng.choice([0, 0.8]),
        )
        self._add_slab("plain", (left, left + 0.75), (low, low + 0.5), 0.6, rng.uniform(0.3, 0.65, (len(left), 1)))
        if rng.uniform() < 0.55:
            self._add_balconies(stone, trim)

    def _add_balconies(self, stone: Array, trim: Array) -> None:
        rng, bay_count = self._rng, len(self._lines) - 1
        has_balcony = (np.arange(len(self._x)) % bay_count % rng.randint(2, 6) == 1) & (self._sill > self._base + 3)
        x, floor, bay = self._x[has_balcony], self._sill[has_balcony] - self._spandrel + 0.3, self._bay
        self._add_slab("wall", (x, x + bay), (floor, floor + 0.15), 1.3, stone)
        self._add_slab("wall", (x, x + bay), (floor + rng.choice([0.2, 0.9]), floor + 1.05), 1.3, 0.7 * trim, 1.25)
        left = x + rng.uniform(0, bay - 0.9, len(x))
        object_colours = rng.uniform(0.15, 0.75, (len(x), 1)) ** 2 * rng.uniform(0.6, 1.3, (len(x), 3))
        self._add_slab(
            "plain", (left, left + 0.9), (floor, floor + rng.uniform(0.2, 1.2, len(x))), 1.15, object_colours, 0.7
        )

    def add_shop_fronts(self) -> None:
        rng = self._rng
        x = self._lines[:-1][rng.uniform(size=len(self._lines) - 1) < 0.5]
        awnings = rng.uniform(0.1, 0.6, (len(x), 3)) ** 3
        self._add_slab("plain", (x, x + self._bay), (2.8, 3.3), rng.uniform(0.3, 1.4, len(x)), awnings)
        for _ in range(rng.randint(3)):
            columns, rows = _rasterise_word(_SIGN_TEXTS[rng.randint(len(_SIGN_TEXTS))])
            on_top = rng.uniform() < 0.15
            dot_m = min(rng.uniform(0.1, 0.15) * (1 + on_top), 0.8 * self._width / columns.max())
            span_m, z = (columns.max() + 5) * dot_m, self._top - 0.3 if on_top else 3.2
            left = rng.uniform(0, max(self._width - span_m, 0))
            self._add_slab("plain", (left, left + span_m), (z, z + 11 * dot_m), 0.65, _SIGNS[rng.randint(len(_SIGNS))])
            xs, zs = left + (columns + 2) * dot_m, z + (10 - rows) * dot_m
            self._add_slab("plain", (xs, xs + dot_m), (zs, zs + dot_m), 0.68, 0.75, 0.65)

    def add_windowless_wall(self) -> None:
        """Add patches of old plaster in place of windows."""
        rng, size = self._rng, make_vector(self._width, self._top)[:, None]
        x, z = rng.uniform(0, 0.7, (2, 9)) * size
        widths, heights = rng.uniform(0.04, 0.28, (2, 9)) * size
        shades = self._style.colour * rng.uniform(0.7, 1.3, (9, 1))
        self._add_slab("wall", (x, x + widths), (z, z + heights), rng.uniform(0.01, 0.08, 9), shades)


@cache
def _rasterise_word(word: str) -> tuple[Array, Array]:
    """Return the column and row of each pixel of `word`. It uses a bitmap font, since FreeType versions differ."""
    mask = ImageFont.load_default_imagefont().getmask(word)
    rows, columns = np.nonzero(np.reshape(list(mask), mask.size[::-1]))
    return columns, rows
