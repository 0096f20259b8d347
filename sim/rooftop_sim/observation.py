"""Views and their rendered images. Importing this module needs neither PyBullet nor NumPy."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from typing import Self

lazy from PIL.Image import Image

from rooftop_sim.errors import SimError
from rooftop_sim.spec import POSITION_COUNT, SceneSpec

WIDTH_PX, HEIGHT_PX = 768, 576
JPEG_QUALITY = 90

View = tuple[SceneSpec, int]
"""A scene, and the number of steps back that the robot has taken."""


@dataclass(frozen=True)
class Observation:
    """One view of one scene, with the hash of its RGB bytes before encoding."""

    spec: SceneSpec
    position: int
    pixels_sha256: str
    jpeg: bytes

    @classmethod
    def from_image(cls, view: View, image: Image) -> Self:
        """Encode the RGB `image` of `view`, with the same JPEG settings for every look."""
        buffer = BytesIO()
        image.save(buffer, "JPEG", quality=JPEG_QUALITY, subsampling=0, optimize=True)
        return cls(*view, hashlib.sha256(image.tobytes()).hexdigest(), buffer.getvalue())


def check_views(views: Sequence[View]) -> None:
    """Raise `SimError` if a position in `views` is not on the track."""
    for _, position in views:
        if position not in range(POSITION_COUNT):
            raise SimError(f"Position {position!r} is not on the robot's track; use 0 to {POSITION_COUNT - 1}.")
