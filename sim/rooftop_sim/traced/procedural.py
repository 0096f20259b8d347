"""Noise and interpolation functions for procedural textures."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw
from scipy import fft, ndimage

type Array = Any
"""A NumPy array of any shape, or a scalar that broadcasts to one."""
type Rng = np.random.RandomState

_LATTICE_SIZE = 24


def make_vector(*values: float) -> Array:
    return np.array(values, float)


def normalise_vectors(vectors: Array) -> Array:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12)


def smoothstep(start: Array, end: Array, x: Array) -> Array:
    """Interpolate smoothly from 0 at `x = start` to 1 at `x = end`."""
    t = np.clip((x - start) / (end - start), 0, 1)
    return t * t * (3 - 2 * t)


def evaluate_gaussian(x: Array, width: Array) -> Array:
    return np.exp(-((x / width) ** 2))


def blend_colours(base: Array, other: Array, fraction: Array) -> Array:
    """Interpolate from the colours `base` to `other`, with one `fraction` for each colour."""
    return base + np.asarray(fraction)[..., None] * (other - base)


def generate_noise(
    rng: Rng, shape: tuple[int, int], slope: float, stretch: float = 1, largest_px: float = 1e9
) -> Array:
    """Generate tileable noise of unit variance with a 1/f^`slope` spectrum. `stretch` elongates it across the rows."""
    frequency = np.hypot(fft.fftfreq(shape[0])[:, None] * stretch, fft.rfftfreq(shape[1])[None]).astype("f4")
    gain = np.maximum(frequency, 1 / min(largest_px, max(shape))) ** -slope
    gain[0, 0] = 0
    field = fft.irfft2(fft.rfft2(rng.standard_normal(shape).astype("f4")) * gain, shape)
    return field / field.std()


def sample_noise_3d(rng: Rng, points: Array, sizes_m: ArrayLike) -> Array:
    """Sample smooth 3D noise at `points`, with feature sizes `sizes_m` along x, y and z."""
    lattice = rng.standard_normal((_LATTICE_SIZE,) * 3)
    return ndimage.map_coordinates(lattice, (points / np.asarray(sizes_m)).T, order=3, mode="grid-wrap")


def generate_crack_mask(rng: Rng, shape: tuple[int, int], count: int, steps: int, stride_px: float) -> Array:
    """Generate a mask in [0, 1] of `count` thin random walks, each of `steps` steps."""
    image = Image.new("L", shape[::-1])
    draw = ImageDraw.Draw(image)
    for _ in range(count):
        heading = rng.uniform(0, 2 * np.pi) + np.cumsum(rng.normal(0, 0.2, steps)) + rng.normal(0, 0.5, steps)
        walk = np.cumsum(np.stack([np.cos(heading), np.sin(heading)], 1) * stride_px, 0)
        draw.line((rng.uniform(0, 1, 2) * shape[::-1] + walk).ravel().tolist(), fill=rng.randint(90, 255))
    return np.asarray(image, "f4") / 255
