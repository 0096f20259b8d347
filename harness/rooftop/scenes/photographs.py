"""Validate users' photographs, and produce the bytes that a model receives: upright and without metadata."""

import contextlib
import io
import os
import struct
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from pydantic import ValidationError
lazy import PIL
lazy from PIL import Image, ImageOps, JpegImagePlugin, PngImagePlugin

from rooftop.errors import InputError
from rooftop.files.input_warnings import report_input_warning
from rooftop.files.stored import Sha256, StoredModel, compute_sha256
from rooftop.files.text import read_bytes
from rooftop.scenes.image_metadata import PNG_COLOUR_CHUNKS, split_png_chunks, strip_metadata
from rooftop.scenes.pins import MAX_IMAGE_BYTES
from rooftop.version import VERSION
from rooftop_agents.abilities import ImageLimits
from rooftop_agents.request import Image as RequestImage

MAX_IMAGE_SIDE = 10_000
MAX_IMAGE_PIXELS = 64_000_000
EXTENSIONS_BY_MEDIA_TYPE = {"image/jpeg": "jpg", "image/png": "png", "image/webp": "webp", "image/gif": "gif"}

_MAX_THREADS = 4
"""Each thread can hold one decoded image of MAX_IMAGE_PIXELS."""
_ORIENTATION_TAG = 0x0112
_REENCODING_QUALITY = 95
_CONVERSION_ADVICE = "Save it as a JPEG: on a Mac or an iPhone, export it with the format JPEG, or 'Most Compatible'."


class ImageInfo(StoredModel):
    """The properties of an encoded image. `unusual_features` are those that servers decode differently."""

    sha256: Sha256
    media_type: str
    size_px: tuple[int, int]
    size_bytes: int
    unusual_features: tuple[str, ...]

    def find_limit_violation(self, limits: ImageLimits) -> str | None:
        """Return why a server with `limits` would reject the image. Only the length of its bytes matters."""
        return limits.find_problem([RequestImage(bytes(self.size_bytes), self.media_type)], max(self.size_px))


def get_image_thread_count() -> int:
    return min(os.process_cpu_count() or 1, _MAX_THREADS)


def inspect_photographs(paths: Sequence[Path]) -> list[ImageInfo]:
    """Describe the sanitized form of each file in `paths`. Results are cached on disk by the file's SHA-256."""
    thread_count = get_image_thread_count()
    # catch_warnings is not thread-safe, so it encloses the pool.
    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(thread_count) as executor:
        infos = list(executor.map(_inspect_photograph, paths, buffersize=4 * thread_count))
    for path, info in zip(paths, infos, strict=True):
        if info.unusual_features:
            report_input_warning(
                f"{path} {' and '.join(info.unusual_features)}, which servers decode differently. Prefer a plain JPEG."
            )
    return infos


def _inspect_photograph(path: Path) -> ImageInfo:
    data = read_bytes(path, MAX_IMAGE_BYTES)
    cache_file = _get_cache_directory() / f"{compute_sha256(data)}.json"
    with contextlib.suppress(OSError, ValidationError):
        return ImageInfo.model_validate_json(cache_file.read_bytes())
    info = inspect_image(sanitize_photograph(data, path), path)
    if info.size_bytes > MAX_IMAGE_BYTES:
        raise InputError(f"{path}, once rotated upright, is larger than the limit of {MAX_IMAGE_BYTES / 1e6:g} MB.")
    # A partly written entry fails validation, and a read-only cache only costs time.
    with contextlib.suppress(OSError):
        cache_file.parent.mkdir(parents=True, exist_ok=True)
        cache_file.write_text(info.model_dump_json())
    return info


def get_cache_root() -> Path:
    root = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(root, "rooftop")


def _get_cache_directory() -> Path:
    return get_cache_root() / f"photographs-{VERSION}-pillow-{PIL.__version__}"


def sanitize_photograph(data: bytes, path: Path) -> bytes:
    """Return `data` without metadata. Pixels are re-encoded only if its orientation tag rotates or mirrors them."""
    with _open_image(data, path) as image:
        if image.getexif().get(_ORIENTATION_TAG) in range(2, 9):
            data = _encode_upright(image, data, path)
        return strip_metadata(data)


def _encode_upright(image: Image.Image, data: bytes, path: Path) -> bytes:
    if _is_animated(image):
        raise InputError(f"{path} is animated and rotated by its metadata. Save one upright frame as a JPEG.")
    options: dict[str, Any] = {"icc_profile": image.info.get("icc_profile"), "quality": _REENCODING_QUALITY}
    if image.format == "PNG":
        options["pnginfo"] = PngImagePlugin.PngInfo()
        for name, chunk in split_png_chunks(data):
            if name in PNG_COLOUR_CHUNKS:
                options["pnginfo"].add(name, chunk[8:-4])
    elif image.format == "WEBP":
        options["lossless"] = b"VP8L" in data
    else:
        options["subsampling"] = JpegImagePlugin.get_sampling(image)
    output = io.BytesIO()
    ImageOps.exif_transpose(image).save(output, _get_format(image), **options)
    return output.getvalue()


def inspect_image(data: bytes, path: Path) -> ImageInfo:
    """Decode `data`, and raise InputError naming `path` unless it is a complete image that providers accept."""
    with _open_image(data, path) as image:
        size_px = image.size
        image.draft(None, (64, 64))
        image.load()
        return ImageInfo(
            sha256=compute_sha256(data),
            media_type=f"image/{_get_format(image).lower()}",
            size_px=size_px,
            size_bytes=len(data),
            unusual_features=tuple(_list_unusual_features(image, data)),
        )


@contextlib.contextmanager
def _open_image(data: bytes, path: Path) -> Iterator[Image.Image]:
    """Open `data` within the size limits, and convert any decoding error in the block to InputError."""
    if data[4:8] == b"ftyp":
        kind = "an AVIF" if data[8:11] == b"avi" else "a HEIC"
        raise InputError(f"{path} is {kind} image, which providers do not take. {_CONVERSION_ADVICE}")
    size_error = f"{path} is past the limit of {MAX_IMAGE_SIDE:,} pixels a side and {MAX_IMAGE_PIXELS:,} in all."
    try:
        with Image.open(io.BytesIO(data), formats=("JPEG", "PNG", "WEBP", "GIF")) as image:
            if max(image.size) > MAX_IMAGE_SIDE or image.width * image.height > MAX_IMAGE_PIXELS:
                raise InputError(size_error)
            yield image
    except InputError:
        raise
    except Image.DecompressionBombError, MemoryError:
        raise InputError(size_error) from None
    except OSError, ValueError, SyntaxError, EOFError, IndexError, TypeError, struct.error:
        raise InputError(f"{path} is not a whole JPEG, PNG, WebP or GIF image. Save it as one of those.") from None


def _get_format(image: Image.Image) -> str:
    """An MPO file is a JPEG with further images appended, which count as metadata."""
    return "JPEG" if image.format == "MPO" else str(image.format)


def _is_animated(image: Image.Image) -> bool:
    return image.format != "MPO" and getattr(image, "is_animated", False)


def _list_unusual_features(image: Image.Image, data: bytes) -> Iterator[str]:
    if _is_animated(image):
        yield "is animated"
    if image.mode == "CMYK":
        yield "is in CMYK"
    if image.format == "PNG" and data[24] == 16:
        yield "has 16 bits a channel"
    if image.has_transparency_data and image.convert("RGBA").getchannel("A").getextrema() != (255, 255):
        yield "is partly transparent"
