"""Encode thumbnails and videos as data URLs, within byte limits."""

import base64
import io
import math
import warnings
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageOps

from rooftop.errors import RooftopError
from rooftop.files.text import read_bytes
from rooftop.scenes.photographs import MAX_IMAGE_PIXELS
from rooftop.store.directory import create_image_reader
from rooftop.store.record import RunRecord

MIN_SIDE_PX, MAX_SIDE_PX = 96, 768
MAX_ORIGINAL_SIDE_PX = 2000
BYTES_PER_SQUARE_PX = 0.25
"""The typical encoded size of a bundled scene's thumbnail, divided by the square of its longer side."""
RESERVED_IMAGE_COUNT = 3
"""The budget is divided among this many extra images, in case the last ones exceed the estimate."""
IMAGE_FORMATS = ("JPEG", "PNG", "WEBP", "GIF")
MAX_WEBP_PIXELS = 20_000_000
"""Decoding WebP takes about 12 bytes per pixel."""


class ImagePreviewError(Exception):
    """An image cannot be previewed. The message is the reason."""


@dataclass(frozen=True)
class Thumbnail:
    """`file` is a name in `observations/`. `source` is a data URL, or empty with the reason in `problem`.

    `exact` is whether `source` holds the bytes that were sent to the model.
    """

    file: str
    source: str = ""
    problem: str = ""
    exact: bool = False


def iter_thumbnails(record: RunRecord, digests: Collection[str], limit_bytes: int) -> Iterator[Thumbnail]:
    """Yield a thumbnail for each of `digests` until `limit_bytes` is used up. Each gets a share of the remainder."""
    for index, digest in enumerate(digests):
        thumbnail = build_thumbnail(record, digest, limit_bytes // (len(digests) - index + RESERVED_IMAGE_COUNT))
        limit_bytes -= len(repr(thumbnail))
        if limit_bytes < 0:
            return
        yield thumbnail


def encode_videos(paths: Mapping[str, Path], limit_bytes: int) -> dict[str, str]:
    """Return, by trial id, the data URL of each of `paths` that is readable and fits in `limit_bytes`."""
    sources = {}
    for trial, path in paths.items():
        try:
            sources[trial] = _encode_data_url("video/mp4", read_bytes(path, max(limit_bytes, 0) * 3 // 4))
        except RooftopError:
            continue
        limit_bytes -= len(sources[trial])
    return sources


def build_thumbnail(record: RunRecord, digest: str, target_bytes: int) -> Thumbnail:
    side_px = min(max(int(math.sqrt(target_bytes / BYTES_PER_SQUARE_PX)), MIN_SIDE_PX), MAX_SIDE_PX)
    file_name = record.plan.get_image_filename(digest)
    try:
        resized = read_resized_image(record, digest, side_px)
    except ImagePreviewError as error:
        return Thumbnail(file_name, problem=str(error))
    original = create_image_reader(record.directory, record.plan)(digest)
    if len(original.data) * 4 / 3 <= target_bytes and _can_embed_original(original.data):
        return Thumbnail(file_name, _encode_data_url(original.media_type, original.data), exact=True)
    encoded = io.BytesIO()
    image_format = "webp" if resized.mode == "RGBA" else "jpeg"
    resized.save(encoded, image_format, quality=72)
    return Thumbnail(file_name, _encode_data_url(f"image/{image_format}", encoded.getvalue()))


def read_resized_image(record: RunRecord, digest: str, side_px: int) -> Image.Image:
    """Read the image `digest` of `record`, upright and with no side longer than `side_px`."""
    try:
        # A reader caches its images, so use a new one: each image is needed only once.
        return _resize_image(create_image_reader(record.directory, record.plan)(digest).data, side_px)
    except RooftopError, MemoryError, OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError:
        raise ImagePreviewError("missing or damaged") from None


def _can_embed_original(data: bytes) -> bool:
    """Whether the image `data` is small and has no EXIF or XMP metadata, which could disclose a location."""
    with Image.open(io.BytesIO(data), formats=IMAGE_FORMATS) as image:
        return max(image.size) <= MAX_ORIGINAL_SIDE_PX and not image.getexif() and "xmp" not in image.info


def _resize_image(data: bytes, side_px: int) -> Image.Image:
    with warnings.catch_warnings(action="ignore"), Image.open(io.BytesIO(data), formats=IMAGE_FORMATS) as image:
        if image.width * image.height > (MAX_WEBP_PIXELS if image.format == "WEBP" else MAX_IMAGE_PIXELS):
            raise ImagePreviewError("too large to preview")
        image.draft("RGB", (side_px, side_px))
        # A smoothing filter would copy the full-size image, so first reduce it with nearest-neighbour sampling.
        image.thumbnail((4 * side_px, 4 * side_px), Image.Resampling.NEAREST, reducing_gap=None)
        upright = ImageOps.exif_transpose(image)
    if upright.mode.startswith("I"):
        upright = upright.point(lambda level: level / 256)
    resized = upright.convert("RGBA" if upright.has_transparency_data else "RGB")
    resized.thumbnail((side_px, side_px), Image.Resampling.HAMMING)
    return resized


def _encode_data_url(media_type: str, data: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"
