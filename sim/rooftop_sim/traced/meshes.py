"""Geometry as NumPy arrays, and its conversion to Mitsuba shapes."""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import mitsuba as mi
import numpy as np
from scipy.spatial.transform import Rotation

from rooftop_sim.traced.materials import MitsubaPlugin
from rooftop_sim.traced.procedural import Array, make_vector, normalise_vectors

type MitsubaObject = Any
type Corner = tuple[Array, Array, Array]

_DIRT = make_vector(0.29, 0.28, 0.25)
_CORNERS = np.array([[x, y, z] for z in (0, 1) for x, y in ((0, 0), (1, 0), (1, 1), (0, 1))], float)
CUBE = _CORNERS[[[4, 5, 6, 7], [0, 1, 5, 4], [1, 2, 6, 5], [2, 3, 7, 6], [3, 0, 4, 7]]]
"""The faces of a unit cube, except the bottom one, which is never visible."""


@dataclass(frozen=True)
class RigidTransform:
    """A local coordinate system: its `axes`, as rows, and its `origin`."""

    axes: Array
    origin: Array

    @classmethod
    def from_heading(cls, heading_rad: float, origin: Array) -> Self:
        return cls(Rotation.from_euler("z", heading_rad).as_matrix().T, np.asarray(origin, float))

    def __call__(self, points: Array) -> Array:
        return points @ self.axes + self.origin


@dataclass(frozen=True)
class SurfaceMesh:
    """Quadrilaterals or triangles in one material, with a colour for each vertex."""

    points: Array
    faces: Array
    colours: Array
    material: MitsubaPlugin
    uv: Array = None
    smooth: bool = True

    def apply_transform(self, transform: RigidTransform) -> Self:
        return replace(self, points=transform(self.points))

    def build_mitsuba_shape(self) -> MitsubaObject:
        faces = self.faces if self.faces.shape[1] == 3 else self.faces[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
        properties = mi.Properties()
        properties["bsdf"] = mi.load_dict(self.material)
        attribute_flags = {"has_vertex_normals": self.smooth, "has_vertex_texcoords": self.uv is not None}
        mesh = mi.Mesh("surface", len(self.points), len(faces), props=properties, **attribute_flags)
        buffers = mi.traverse(mesh)
        buffers["vertex_positions"] = np.ascontiguousarray(self.points, "f4").ravel()
        buffers["faces"] = np.ascontiguousarray(faces, "u4").ravel()
        if self.uv is not None:
            buffers["vertex_texcoords"] = np.ascontiguousarray(self.uv, "f4").ravel()
        buffers.update()
        colours = np.clip(np.broadcast_to(self.colours, self.points.shape), 0, 0.95).astype("f4")
        mesh.add_attribute("vertex_colour", 3, colours.ravel())
        if self.material["type"] == "blendbsdf":
            dirt = (0.6 * colours + 0.4 * colours.mean(1, keepdims=True)) * _DIRT
            mesh.add_attribute("vertex_dirt", 3, dirt.astype("f4").ravel())
        return mesh


@dataclass(frozen=True)
class HairStrands:
    """Strands that taper from the root, with one row of `points` for each."""

    points: Array
    radius_m: float
    material: MitsubaPlugin

    def apply_transform(self, transform: RigidTransform) -> Self:
        return replace(self, points=transform(self.points))

    def build_mitsuba_shape(self) -> MitsubaObject:
        strand_count, point_count, _ = self.points.shape
        radii = np.broadcast_to(
            np.linspace(1, 0.45, point_count)[:, None] * self.radius_m, (strand_count, point_count, 1)
        )
        rows = np.concatenate([self.points, radii], -1).reshape(strand_count, -1)
        with tempfile.TemporaryDirectory() as directory:  # Mitsuba takes curves from a file only.
            path = Path(directory) / "strands.txt"
            np.savetxt(path, rows, fmt="%.5f %.5f %.5f %.5f\n" * point_count)
            return mi.load_dict({"type": "linearcurve", "filename": str(path), "bsdf": self.material})


type Geometry = SurfaceMesh | HairStrands


def convert_grid_to_quads(grid: Array) -> Array:
    """Return the quadrilaterals between adjacent rows and columns of `grid`."""
    return np.stack([grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]], 2)


def build_grid_surface(grid: Array, colours: Array, material: MitsubaPlugin, uv: Array = None) -> SurfaceMesh:
    """Build a smooth-shaded surface through the points of `grid`."""
    faces = convert_grid_to_quads(np.arange(grid.size // 3).reshape(grid.shape[:2])).reshape(-1, 4)
    return SurfaceMesh(grid.reshape(-1, 3), faces, np.broadcast_to(colours, grid.shape).reshape(-1, 3), material, uv)


def build_tube_grid(path: Array, radii_m: Array, sides: int) -> Array:
    """Return the point grid of a tube around `path`."""
    path = np.array(path, float)
    tangents = normalise_vectors(np.gradient(path, axis=0))
    normals = normalise_vectors(np.cross(tangents, (0.31, 0.9, 0.3)))  # Any direction that no path follows.
    angle = np.linspace(0, 2 * np.pi, sides + 1)[None, :, None]
    outward = np.cos(angle) * normals[:, None] + np.sin(angle) * np.cross(tangents, normals)[:, None]
    return path[:, None] + np.reshape(radii_m, (-1, 1, 1)) * outward


class QuadBatch:
    """Flat-shaded coloured quadrilaterals, grouped by material name."""

    def __init__(self) -> None:
        self._by_material: dict[str, list[tuple[Array, Array]]] = defaultdict(list)

    def add_quads(self, material: str, corners: Array, colours: Array) -> None:
        corners = np.reshape(corners, (-1, 4, 3))
        self._by_material[material].append((corners, np.broadcast_to(colours, (len(corners), 3))))

    def add_box(
        self, material: str, low: Corner, high: Corner, colour: Array, transform: RigidTransform | None = None
    ) -> None:
        """Add a box from `low` to `high`, or several if a coordinate is an array."""
        start, end = (np.stack(np.broadcast_arrays(*corner), -1).reshape(-1, 1, 1, 3) for corner in (low, high))
        corners = start + CUBE * (end - start)
        colours = np.repeat(colour, len(CUBE), 0) if np.ndim(colour) == 2 else colour
        self.add_quads(material, transform(corners) if transform else corners, colours)

    def add_tube(self, material: str, path: Array, radii_m: Array, colour: Array, sides: int = 10) -> None:
        self.add_quads(material, convert_grid_to_quads(build_tube_grid(path, radii_m, sides)), colour)

    def pop_quad_corners(self, material: str) -> Array:
        """Remove the quadrilaterals of `material`, and return their corners."""
        return np.concatenate([corners for corners, _ in self._by_material.pop(material)])

    def build_surfaces(
        self, materials: Mapping[str, tuple[MitsubaPlugin, Array]], warp: Callable[[Array], Array] = np.asarray
    ) -> list[Geometry]:
        """Build one surface for each material.

        `materials` maps each name to its BSDF and its texture period in metres.
        """
        surfaces: list[Geometry] = []
        for name, batches in self._by_material.items():
            corners, colours = (np.concatenate(column) for column in zip(*batches, strict=True))
            normal_axes = np.abs(np.cross(corners[:, 1] - corners[:, 0], corners[:, 3] - corners[:, 0])).argmax(1)
            vertical_uv = np.stack([corners[..., 0] + corners[..., 1], corners[..., 2]], -1)
            material, repeat_m = materials[name]
            uv = np.where(normal_axes[:, None, None] == 2, corners[..., :2], vertical_uv) / np.asarray(repeat_m)
            points = warp(corners.reshape(-1, 3))
            faces = np.arange(len(points)).reshape(-1, 4)
            surfaces.append(SurfaceMesh(points, faces, np.repeat(colours, 4, 0), material, uv, smooth=False))
        return surfaces
