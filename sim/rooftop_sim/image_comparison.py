"""Image comparison with a tolerance for floating-point differences between processors."""

from io import BytesIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image

BLOCK_PX = 16
MAX_BLOCK_ERROR = 8.0
"""The maximum mean error of a block, out of 255. Rounding causes about half of it, and an 8x8 mark twice as much."""


def are_images_equivalent(jpeg_a: bytes, jpeg_b: bytes) -> bool:
    """Return whether both JPEGs decode, have the same size, and differ by at most `MAX_BLOCK_ERROR` in every block."""
    try:
        with Image.open(BytesIO(jpeg_a)) as a, Image.open(BytesIO(jpeg_b)) as b:
            if a.size != b.size:
                return False
            return (
                compute_max_block_error(np.asarray(a.convert("RGB")), np.asarray(b.convert("RGB"))) <= MAX_BLOCK_ERROR
            )
    except OSError, ValueError, Image.DecompressionBombError:
        return False


def compute_max_block_error(a: NDArray[np.uint8], b: NDArray[np.uint8]) -> float:
    """Return the largest mean error of any block between `a` and `b`, using each pixel's largest channel error."""
    error = np.abs(a.astype(np.int16) - b).max(axis=2).astype(np.float64)
    for axis in (0, 1):
        starts = np.arange(0, error.shape[axis], BLOCK_PX)
        sizes = np.diff(starts, append=error.shape[axis])
        error = np.add.reduceat(error, starts, axis=axis) / np.expand_dims(sizes, 1 - axis)
    return float(error.max())
