"""Operations on meshes of quadrilaterals."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial import cKDTree

from rooftop_sim.traced.procedural import Array, normalise_vectors


def find_edges(faces: Array) -> tuple[Array, Array, Array]:
    """Return the edges of `faces`, the edge index of each side of each face, and each edge's face count."""
    pairs = np.sort(np.stack([faces, np.roll(faces, -1, 1)], -1).reshape(-1, 2), 1)
    vertex_count = int(faces.max()) + 1
    keys, face_edges, face_counts = np.unique(
        pairs[:, 0] * vertex_count + pairs[:, 1], return_inverse=True, return_counts=True
    )
    return np.stack(np.divmod(keys, vertex_count), 1), face_edges.reshape(-1, 4), face_counts


def build_smoothing_matrix(faces: Array) -> tuple[Any, Array]:
    """Return the matrix that averages each vertex's neighbours (on a border, only border ones), and the border mask."""
    pairs, _, face_counts = find_edges(faces)
    vertex_count = int(faces.max()) + 1
    border = np.zeros(vertex_count, bool)
    border[pairs[face_counts == 1]] = True
    source, neighbour = np.concatenate([pairs, pairs[:, ::-1]]).T
    keep = ~border[source] | (np.tile(face_counts, 2) == 1)
    adjacent = sparse.csr_array((np.ones(keep.sum()), (source[keep], neighbour[keep])), (vertex_count, vertex_count))
    return sparse.diags_array(1 / np.maximum(adjacent.sum(1), 1)) @ adjacent, border


def compute_border_proximity(faces: Array, iteration_count: int) -> Array:
    """Return 1 on the border, decaying inwards. A larger `iteration_count` widens the decay."""
    smoothing, border = build_smoothing_matrix(faces)
    proximity = border * 1.0
    for _ in range(iteration_count):
        proximity = np.maximum(smoothing @ proximity, border)
    return proximity


def subdivide_mesh(points: Array, faces: Array) -> tuple[Array, Array]:
    """Split each of `faces` into four, and smooth the result. Extra columns of `points` are interpolated too."""
    pairs, face_edges, _ = find_edges(faces)
    midpoints, centres = len(points) + face_edges, len(points) + len(pairs) + np.arange(len(faces))
    points = np.concatenate([points, points[pairs].mean(1), points[faces].mean(1)])
    faces = np.concatenate(
        [np.stack([faces[:, k], midpoints[:, k], centres, midpoints[:, k - 1]], 1) for k in range(4)]
    )
    return 0.4 * points + 0.6 * (build_smoothing_matrix(faces)[0] @ points), faces


def compute_vertex_normals(points: Array, faces: Array) -> Array:
    total = np.zeros_like(points)
    corners = points[faces]
    np.add.at(total, faces, np.cross(corners[:, 2] - corners[:, 0], corners[:, 3] - corners[:, 1])[:, None])
    return normalise_vectors(total)


def extract_submesh(points: Array, faces: Array, keep: Array) -> tuple[Array, Array]:
    """Return the points and faces of the submesh whose vertices are all in the mask `keep`."""
    used, renumbered = np.unique(faces[keep[faces].all(1)], return_inverse=True)
    return points[used], renumbered.reshape(-1, 4)


class Collider:
    """A surface that cloth and hair must stay outside of."""

    def __init__(self, points: Array, faces: Array) -> None:
        self.points, self.normals, self._tree = points, compute_vertex_normals(points, faces), cKDTree(points)

    def find_nearest_vertices(self, points: Array) -> Array:
        return self._tree.query(points, eps=0.2)[1]

    def compute_signed_distance_m(self, points: Array, nearest: Array) -> Array:
        return ((points - self.points[nearest]) * self.normals[nearest]).sum(1)

    def resolve_penetration(self, points: Array, gap_m: Array, nearest: Array = None) -> Array:
        """Move each of `points` along the normal until it is at least `gap_m` above the surface."""
        nearest = self.find_nearest_vertices(points) if nearest is None else nearest
        return (
            points
            + np.maximum(gap_m - self.compute_signed_distance_m(points, nearest), 0)[:, None] * self.normals[nearest]
        )
