"""Triangle meshes, and the primitives from which all models are built."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rooftop_sim.world.variant import Colour

type FloatArray = NDArray[np.float64]
type Pixels = NDArray[np.uint8]
type Ring = tuple[float, float, float, float, float]
"""A cross-section of a loft: z, centre x, centre y, radius in x, radius in y."""

WHITE: Colour = (255, 255, 255)
_NEXT_AXIS, _PREVIOUS_AXIS = np.array([1, 2, 0]), np.array([2, 0, 1])
_QUAD_FACES: NDArray[np.int64] = np.array([0, 1, 2, 0, 2, 3])


@dataclass(frozen=True)
class Mesh:
    """A triangle mesh with anticlockwise front faces. Without a texture, a vertex's colour is multiplied by its v."""

    vertices: FloatArray
    normals: FloatArray
    uv: FloatArray
    colours: Pixels
    faces: NDArray[np.int64]

    def translate(self, offset: ArrayLike) -> Mesh:
        return replace(self, vertices=self.vertices + np.asarray(offset))

    def scale(self, factors: ArrayLike) -> Mesh:
        """Return the mesh scaled by `factors` along the axes. A negative factor mirrors it."""
        axis_factors = np.asarray(factors) * np.ones(3)
        faces = self.faces if axis_factors.prod() > 0 else self.faces[:, ::-1]
        return replace(
            self,
            vertices=self.vertices * axis_factors,
            normals=normalise_vectors(self.normals / axis_factors),
            faces=faces,
        )

    def rotate_about_axis(self, axis: str, degrees: float) -> Mesh:
        """Return the mesh rotated by `degrees` about `axis`, which is "x", "y" or "z"."""
        first, second = {"x": (1, 2), "y": (2, 0), "z": (0, 1)}[axis]
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        matrix = np.eye(3)
        matrix[np.ix_((first, second), (first, second))] = [[cos, -sin], [sin, cos]]
        return self.rotate_by_matrix(matrix)

    def rotate_by_matrix(self, matrix: FloatArray) -> Mesh:
        return replace(
            self, vertices=transform_points(self.vertices, matrix), normals=transform_points(self.normals, matrix)
        )

    def apply_shading(self, factors: ArrayLike) -> Mesh:
        """Return the mesh with each vertex's brightness multiplied by `factors`."""
        uv = self.uv.copy()
        uv[:, 1] *= np.asarray(factors)
        return replace(self, uv=uv)


def transform_points(points: FloatArray, matrix: FloatArray) -> FloatArray:
    """Return `points @ matrix.T` without BLAS, whose rounding depends on the processor."""
    return np.asarray((points[..., None, :] * matrix).sum(axis=-1))


def normalise_vectors(vectors: FloatArray) -> FloatArray:
    """Scale `vectors` to unit length along the last axis."""
    return np.asarray(vectors / np.maximum(np.sqrt((vectors * vectors).sum(axis=-1, keepdims=True)), 1e-12))


def merge_meshes(meshes: Iterable[Mesh]) -> Mesh:
    parts = list(meshes)
    starts = np.cumsum([0] + [len(part.vertices) for part in parts[:-1]])
    return Mesh(
        np.concatenate([part.vertices for part in parts]),
        np.concatenate([part.normals for part in parts]),
        np.concatenate([part.uv for part in parts]),
        np.concatenate([part.colours for part in parts]),
        np.concatenate([part.faces + start for part, start in zip(parts, starts, strict=True)]),
    )


def _build_coloured_mesh(vertices: FloatArray, normals: FloatArray, faces: NDArray[np.int64], colour: Colour) -> Mesh:
    count = len(vertices)
    return Mesh(vertices, normals, np.ones((count, 2)), np.full((count, 3), colour, np.uint8), faces)


def build_quads(corners: ArrayLike, colour: Colour = WHITE, uv: ArrayLike | None = None) -> Mesh:
    """Build flat quadrilaterals from `corners`, four for each."""
    points = np.asarray(corners, dtype=np.float64).reshape(-1, 4, 3)
    a, b = points[:, 2] - points[:, 0], points[:, 3] - points[:, 1]
    # An explicit cross product, since np.cross would dominate the time to build a city from small meshes.
    normals = normalise_vectors(
        a.take(_NEXT_AXIS, 1) * b.take(_PREVIOUS_AXIS, 1) - a.take(_PREVIOUS_AXIS, 1) * b.take(_NEXT_AXIS, 1)
    )
    faces = (4 * np.arange(len(points))[:, None] + _QUAD_FACES).reshape(-1, 3)
    mesh = _build_coloured_mesh(points.reshape(-1, 3), normals.repeat(4, axis=0), faces, colour)
    return mesh if uv is None else replace(mesh, uv=np.asarray(uv, dtype=np.float64).reshape(-1, 2))


_CORNERS = np.array([[x, y, z] for z in (0, 1) for x, y in ((0, 0), (1, 0), (1, 1), (0, 1))], dtype=np.float64)
_CUBE = build_quads(_CORNERS[[[0, 1, 5, 4], [1, 2, 6, 5], [2, 3, 7, 6], [3, 0, 4, 7], [4, 5, 6, 7], [3, 2, 1, 0]]])


def build_box(low: ArrayLike, high: ArrayLike, colour: Colour) -> Mesh:
    """Build an axis-aligned box between the corners `low` and `high`."""
    return _build_coloured_mesh(
        np.where(_CUBE.vertices > 0, high, low).astype(np.float64), _CUBE.normals, _CUBE.faces, colour
    )


def _smooth_rings(rings: FloatArray, pass_count: int) -> FloatArray:
    """Apply Chaikin's corner cutting to `rings`. It preserves both ends and never overshoots."""
    for _ in range(pass_count):
        cuts = np.stack([0.75 * rings[:-1] + 0.25 * rings[1:], 0.25 * rings[:-1] + 0.75 * rings[1:]], axis=1)
        rings = np.concatenate([rings[:1], cuts.reshape(-1, rings.shape[1])[1:-1], rings[-1:]])
    return rings


def build_loft(
    rings: Sequence[Ring], colour: Colour, sides: int, *, smooth: int = 0, square: float = 0, folds_m: float = 0
) -> Mesh:
    """Build a surface through elliptical `rings`, ordered from the bottom up. A ring of zero radius closes an end.

    `square`, from 0 to 1, blends the ellipses towards rectangles. `folds_m` is the depth of cloth wrinkles.
    """
    z, centre_x, centre_y, radius_x, radius_y = _smooth_rings(np.array(rings, dtype=np.float64), smooth).T[..., None]
    angle = np.arange(sides) * (2 * math.pi / sides)
    bulge = 1 + 0.3 * square * np.sin(2 * angle) ** 2
    wave = np.sin(z * 58 + 3.1 * np.sin(2 * angle + z * 9)) * np.sin(z * 13 + 3 * angle) + 0.5 * np.sin(
        7 * angle + z * 8
    )
    fold = folds_m * wave * np.minimum(radius_x / 0.05, 1)
    x = centre_x + (radius_x * bulge + fold) * np.cos(angle)
    y = centre_y + (radius_y * bulge + fold) * np.sin(angle)
    grid = np.stack([x, y, np.broadcast_to(z, x.shape)], axis=-1)
    normals = np.cross(np.roll(grid, -1, axis=1) - np.roll(grid, 1, axis=1), np.gradient(grid, axis=0))
    for end, direction in ((0, -1), (-1, 1)):
        if radius_x[end, 0] == 0:
            normals[end] = (0, 0, direction)
    index = np.arange(x.size).reshape(x.shape)
    next_index = np.roll(index, -1, axis=1)
    faces = np.stack([index[:-1], next_index[:-1], next_index[1:], index[:-1], next_index[1:], index[1:]], axis=-1)
    mesh = _build_coloured_mesh(
        grid.reshape(-1, 3), normalise_vectors(normals).reshape(-1, 3), faces.reshape(-1, 3), colour
    )
    # Light from the sky is baked in: the rasteriser's ambient term alone would leave the shaded side flat.
    sky_light = 0.88 + 0.17 * mesh.normals[:, 2] - 0.1 * mesh.normals[:, 1] ** 2 + 9 * fold.ravel()
    return mesh.apply_shading(np.minimum(sky_light, 1))


def build_ellipsoid(centre: ArrayLike, radii: ArrayLike, colour: Colour, sides: int, square: float = 0) -> Mesh:
    steps = max(3, sides // 2)
    radius = [round(math.sin(math.pi * k / steps), 9) for k in range(steps + 1)]
    rings = [(-math.cos(math.pi * k / steps), 0.0, 0.0, r, r) for k, r in enumerate(radius)]
    return build_loft(rings, colour, sides, square=square).scale(radii).translate(centre)


def build_capsule(
    start: ArrayLike, end: ArrayLike, radius_m: float, colour: Colour, sides: int, taper: float = 1
) -> Mesh:
    """Build a cylinder with rounded ends, whose radius at `end` is `taper` times `radius_m`."""
    span = np.asarray(end, dtype=np.float64) - np.asarray(start)
    length, start_radius, end_radius = math.hypot(*span), radius_m, radius_m * taper
    profile = [
        (-start_radius, 0),
        (-0.7 * start_radius, 0.7 * start_radius),
        (0, start_radius),
        (length, end_radius),
        (length + 0.7 * end_radius, 0.7 * end_radius),
    ]
    mesh = build_loft([(z, 0, 0, r, r) for z, r in (*profile, (length + end_radius, 0))], colour, sides)
    along = span / length
    across = normalise_vectors(np.cross((0, 1, 0) if abs(along[1]) < 0.9 else (1, 0, 0), along))
    return mesh.rotate_by_matrix(np.stack([across, np.cross(along, across), along], axis=1)).translate(start)
