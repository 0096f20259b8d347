"""A pinhole camera, and rectangular windows of its image."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rooftop_sim.shapes.mesh import FloatArray, normalise_vectors, transform_points
from rooftop_sim.world.layout import Point

type FloatImage = NDArray[np.float32]

SUPERSAMPLE = 2
"""Images are rendered this many times larger along each axis, and then downsampled."""


@dataclass(frozen=True)
class Window:
    """A rectangle of pixels. `right` and `bottom` are exclusive."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def shape(self) -> tuple[int, int]:
        """The row count and the column count."""
        return self.bottom - self.top, self.right - self.left

    def get_slices(self, outer: Window | None = None) -> tuple[slice, slice]:
        """Return the slices that select this window from the pixels of `outer`, by default the full image."""
        x, y = (outer.left, outer.top) if outer else (0, 0)
        return slice(self.top - y, self.bottom - y), slice(self.left - x, self.right - x)


@dataclass(frozen=True)
class Camera:
    """A pinhole camera. `width` and `height` are in rendered pixels, before downsampling."""

    eye: Point
    look_at: Point
    fov_deg: float
    width: int
    height: int
    near_m: float = 0.1
    far_m: float = 4000.0
    oversampling: Fraction = Fraction(SUPERSAMPLE)
    """Rendered pixels per output pixel along each axis: 2 or 3/2."""

    @property
    def full_window(self) -> Window:
        return Window(0, 0, self.width, self.height)

    @cached_property
    def axes(self) -> FloatArray:
        """The right, up and forward unit vectors, as rows."""
        forward = normalise_vectors(np.subtract(self.look_at, self.eye, dtype=np.float64))
        right = normalise_vectors(np.cross(forward, (0, 0, 1)))
        return np.stack([right, np.cross(right, forward), forward])

    @cached_property
    def focal_px(self) -> float:
        """The focal length in pixels."""
        return self.height / 2 / math.tan(math.radians(self.fov_deg) / 2)

    def compute_view_matrix(self) -> FloatArray:
        """Return the transform from world coordinates to OpenGL's camera coordinates."""
        matrix = np.eye(4)
        matrix[:3, :3] = self.axes * [[1], [1], [-1]]
        matrix[:3, 3] = -transform_points(np.array(self.eye, dtype=np.float64), matrix[:3, :3])
        return matrix

    def compute_projection_matrix(self, window: Window) -> FloatArray:
        """Return the off-centre frustum that covers exactly the pixels of `window`."""
        rows, columns = window.shape
        near, far = self.near_m, self.far_m
        return np.array(
            [
                [2 * self.focal_px / columns, 0, (window.left + window.right - self.width) / columns, 0],
                [0, 2 * self.focal_px / rows, (self.height - window.top - window.bottom) / rows, 0],
                [0, 0, (near + far) / (near - far), 2 * near * far / (near - far)],
                [0, 0, -1, 0],
            ]
        )

    def compute_rays(self) -> tuple[FloatImage, FloatImage, FloatImage]:
        """Return the world x, y and z of each pixel's ray per metre of depth.

        TinyRenderer samples at the lower left.
        """
        screen_x = ((np.arange(self.width) - self.width / 2) / self.focal_px).astype(np.float32)
        screen_y = ((self.height / 2 - 1 - np.arange(self.height)) / self.focal_px).astype(np.float32)[:, None]
        x, y, z = (
            screen_x * right + (screen_y * up + forward) for right, up, forward in self.axes.T.astype(np.float32)
        )
        return x, y, z

    def project_points(self, points: FloatArray) -> FloatArray:
        """Return the column, row and depth of each of `points`."""
        right, up, depth = transform_points(points - self.eye, self.axes).T
        scale = self.focal_px / np.maximum(depth, self.near_m)
        return np.stack([self.width / 2 + right * scale, self.height / 2 - 1 - up * scale, depth], axis=-1)

    def find_bounding_window(self, points: FloatArray, margin_px: int) -> Window | None:
        """Return the window around `points`, aligned to output pixels, or None if it is outside the image."""
        projected = self.project_points(points)[:, :2]
        size, step = (self.width, self.height), self.oversampling.numerator
        left, top = np.clip((projected.min(axis=0) - margin_px) // step * step, 0, size).astype(int)
        right, bottom = np.clip(((projected.max(axis=0) + margin_px) // step + 1) * step, 0, size).astype(int)
        return Window(int(left), int(top), int(right), int(bottom)) if left < right and top < bottom else None
