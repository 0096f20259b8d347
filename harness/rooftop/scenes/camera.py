"""The settings of a camera fault, and the record of an image that they altered."""

import json
from typing import Annotated, Self

from pydantic import ConfigDict, Field

from rooftop.files.stored import Sha256, StoredModel, compute_sha256

ALTERED_MEDIA_TYPE = "image/jpeg"

BlurRadius = Annotated[float, Field(ge=0, le=1000)]
Exposure = Annotated[float, Field(gt=0, le=1000)]
Fraction = Annotated[float, Field(ge=0, le=1)]


class CameraFault(StoredModel):
    """`occlusion` is the x, y and radius of dirt on the lens. The radius is a fraction of the width."""

    model_config = ConfigDict(allow_inf_nan=False)

    blur_px: BlurRadius = 0
    exposure: Exposure = 1
    occlusion: tuple[Fraction, Fraction, Fraction] = (0, 0, 0)

    @property
    def has_effect(self) -> bool:
        return bool(self.blur_px or self.exposure != 1 or self.occlusion[2])

    def compute_alteration_id(self, source_sha256: str) -> str:
        """Return the hash by which a study names the image `source_sha256` under this fault, whatever its pixels."""
        settings = [float(value) for value in (self.blur_px, self.exposure, *self.occlusion)]
        return compute_sha256(json.dumps([source_sha256, *settings]).encode())


class Alteration(StoredModel):
    """The image `sha256`, made from the image `source` by `camera`. Until it is made, `sha256` equals `id`."""

    source: Sha256
    camera: CameraFault
    sha256: Sha256

    @classmethod
    def create_pending(cls, source: str, camera: CameraFault) -> Self:
        return cls(source=source, camera=camera, sha256=camera.compute_alteration_id(source))

    @property
    def id(self) -> str:
        return self.camera.compute_alteration_id(self.source)

    @property
    def is_pending(self) -> bool:
        return self.sha256 == self.id
