"""Convert an image file to the square array that the vision encoder takes."""

import io

import numpy as np
from PIL import Image as Pillow
from PIL import ImageOps

from rooftop_agents.local.job import UnsupportedRequestError
from rooftop_agents.local.parallel import FloatArray
from rooftop_agents.request import Image

_FORMATS = ("JPEG", "PNG", "WEBP", "GIF")
_MAX_PIXELS = 80_000_000
_FIRST_RESIZE_FACTOR = 4


def preprocess_image(image: Image, side_px: int) -> FloatArray:
    """Return `image` as (side_px, side_px, 3) values in [-1, 1], resized without preserving its aspect ratio."""
    decoded = decode_rgb_image(image)
    # The publisher's processor resizes twice, and resizing directly to the square changes the logits.
    long_px = side_px * _FIRST_RESIZE_FACTOR
    aspect = decoded.width / decoded.height
    short_px = int(long_px / aspect if aspect >= 1 else long_px * aspect)
    short_px = max(short_px + short_px % 2, 1)
    decoded = decoded.resize((long_px, short_px) if aspect >= 1 else (short_px, long_px), Pillow.Resampling.LANCZOS)
    decoded = decoded.resize((side_px, side_px), Pillow.Resampling.LANCZOS)
    return np.asarray(decoded, np.float32) / np.float32(127.5) - np.float32(1)


def decode_rgb_image(image: Image) -> Pillow.Image:
    """Decode `image`, apply its EXIF orientation, and composite any transparency onto white."""
    name = f"Image {image.sha256[:12]}"
    try:
        with Pillow.open(io.BytesIO(image.data), formats=_FORMATS) as opened:
            if opened.width * opened.height > _MAX_PIXELS:
                raise Pillow.DecompressionBombError
            decoded = ImageOps.exif_transpose(opened)
        if decoded.mode.startswith("I"):  # Pillow would clip 16-bit grey to white.
            decoded = Pillow.fromarray((np.asarray(decoded) >> 8).astype(np.uint8))
        if decoded.has_transparency_data:
            decoded = Pillow.alpha_composite(Pillow.new("RGBA", decoded.size, "white"), decoded.convert("RGBA"))
        return decoded.convert("RGB")
    except Pillow.DecompressionBombError:
        raise UnsupportedRequestError(f"{name} has more than {_MAX_PIXELS:,} pixels. Scale it down.") from None
    except OSError, ValueError, SyntaxError, EOFError:
        raise UnsupportedRequestError(f"{name} is not a whole JPEG, PNG, WebP or GIF file.") from None
