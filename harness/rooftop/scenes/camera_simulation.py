"""Apply a camera fault to an image in linear light, in physical order: defocus, dirt on the lens, then the sensor."""

import functools
import hashlib
import io
import math
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rooftop.files.stored import compute_sha256
from rooftop.scenes.camera import CameraFault
from rooftop_sim.image_comparison import BLOCK_PX, are_images_equivalent

type Channel = NDArray[np.float32]

FULL_WELL_ELECTRONS = 3000
READ_NOISE_ELECTRONS = 3
JPEG_QUALITY = 93
MAX_BLOCK_MEAN_DIFFERENCE = 2
MAX_KERNEL_RADIUS_PX = 3.5
"""A larger blur is computed on a downsampled image."""

_DIRT_LINEAR_RGB = (0.022, 0.015, 0.009)
_DIRT_MASK_WIDTH_PX = 256
_DIRT_PENUMBRA_WIDTH = 0.07
"""Half the width of the dirt's penumbra, as a fraction of the image's width. Smaller dirt is translucent."""
_DIRT_OUTLINE_HARMONICS = ((2, 0.04, 0.7), (3, 0.05, 2.1), (5, 0.03, 4.0), (8, 0.012, 1.2))
"""The frequency, amplitude and phase of each deviation of the dirt's outline from a circle."""
_MAX_LINEAR_CODE = 65_535

_SRGB_VALUES = np.linspace(0, 1, 256)
_LINEAR_BY_SRGB = np.where(_SRGB_VALUES <= 0.04045, _SRGB_VALUES / 12.92, ((_SRGB_VALUES + 0.055) / 1.055) ** 2.4)
_SRGB_BY_LINEAR_CODE = np.rint(
    np.interp(np.linspace(0, 1, _MAX_LINEAR_CODE + 1), _LINEAR_BY_SRGB, np.arange(256))
).astype(np.uint8)
_NORMAL_QUANTILES = np.array([NormalDist().inv_cdf((byte + 0.5) / 256) for byte in range(256)], np.float32)


def apply_camera_fault(data: bytes, fault: CameraFault) -> bytes:
    """Return the encoded image `data` under `fault`, as a JPEG of the same size without metadata."""
    image = _decode_rgb(data)
    noise_seed = fault.compute_alteration_id(compute_sha256(data))
    bands = []
    for band_index, band in enumerate(image.split()):
        light = _LINEAR_BY_SRGB.astype(np.float32).take(np.asarray(band))
        if fault.blur_px:
            light = _apply_defocus(light, fault.blur_px)
        if fault.occlusion[2]:
            light += (_DIRT_LINEAR_RGB[band_index] - light) * _compute_dirt_opacity(image.size, fault.occlusion)
        light *= fault.exposure
        if fault.exposure < 1:
            light += _compute_sensor_noise(light, fault.exposure, f"{noise_seed}/{band_index}")
        linear_codes = (light.clip(0, 1) * _MAX_LINEAR_CODE + 0.5).astype(np.uint16)
        bands.append(Image.fromarray(_SRGB_BY_LINEAR_CODE.take(linear_codes)))
    output = io.BytesIO()
    Image.merge("RGB", bands).save(output, "JPEG", quality=JPEG_QUALITY)
    return output.getvalue()


def are_altered_images_equivalent(jpeg_a: bytes, jpeg_b: bytes) -> bool:
    """Return whether two JPEGs differ only by rounding. A person in a dark image is within a render's tolerance."""
    if not are_images_equivalent(jpeg_a, jpeg_b):
        return False
    means_a, means_b = (np.asarray(_decode_rgb(jpeg).reduce(BLOCK_PX), np.int16) for jpeg in (jpeg_a, jpeg_b))
    return bool(np.abs(means_a - means_b).max() <= MAX_BLOCK_MEAN_DIFFERENCE)


def _decode_rgb(data: bytes) -> Image.Image:
    """Decode the first frame of `data` to 8-bit RGB, with any transparency composited on white."""
    with Image.open(io.BytesIO(data)) as image:
        if image.mode == "I;16":  # Pillow's conversion would clip the values, not scale them.
            return Image.fromarray((np.asarray(image) >> 8).astype(np.uint8)).convert("RGB")
        if image.has_transparency_data:
            return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")
        return image.convert("RGB")


def _resize_channel(channel: Channel, size_px: tuple[int, int], resampling: Image.Resampling) -> Channel:
    return np.array(Image.fromarray(channel).resize(size_px, resampling), np.float32)


def _apply_defocus(light: Channel, radius_px: float) -> Channel:
    """Convolve `light` with a disc of `radius_px`, the point spread function of a lens that is out of focus."""
    height, width = light.shape
    scale = min(MAX_KERNEL_RADIUS_PX / radius_px, 1)
    reduced = _resize_channel(light, (math.ceil(width * scale), math.ceil(height * scale)), Image.Resampling.BOX)
    kernel_radius_px = radius_px * scale
    margin = math.ceil(kernel_radius_px - 0.5)
    offsets = np.arange(-margin, margin + 1)
    kernel = (kernel_radius_px + 0.5 - np.hypot(offsets[:, None], offsets)).clip(0, 1)
    kernel = (kernel / kernel.sum()).astype(np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(reduced, margin, "symmetric"), reduced.shape)
    return _resize_channel(np.einsum("ij,ijyx->yx", kernel, windows), (width, height), Image.Resampling.BICUBIC)


@functools.lru_cache(maxsize=2)
def _compute_dirt_opacity(size_px: tuple[int, int], occlusion: tuple[float, float, float]) -> Channel:
    """Return the opacity of each pixel. Dirt on the lens is far out of focus, so its edge is a wide penumbra."""
    width, height = size_px
    centre_x, centre_y, radius = occlusion
    coordinates = (np.arange(_DIRT_MASK_WIDTH_PX) + 0.5) / _DIRT_MASK_WIDTH_PX
    offset_x = coordinates - centre_x
    offset_y = (coordinates[:, None] - centre_y) * height / width
    angle = np.arctan2(offset_y, offset_x)
    outline = 1 + sum(
        amplitude * np.sin(frequency * angle + phase) for frequency, amplitude, phase in _DIRT_OUTLINE_HARMONICS
    )
    distance = np.hypot(offset_x, offset_y) - radius * outline
    ramp = np.interp(distance, (-_DIRT_PENUMBRA_WIDTH, _DIRT_PENUMBRA_WIDTH), (0, 1))
    opacity = 1 - (ramp * ramp * (3 - 2 * ramp)) ** 2
    opacity *= min(radius / _DIRT_PENUMBRA_WIDTH * 2, 1)
    return _resize_channel(opacity.astype(np.float32), size_px, Image.Resampling.BILINEAR)


def _compute_sensor_noise(light: Channel, exposure: float, seed: str) -> Channel:
    """Return the shot and read noise that `light` has at `exposure`, beyond the noise already in its source."""
    shot_variance = light.clip(0, None) * ((1 - exposure) / FULL_WELL_ELECTRONS)
    read_variance = (1 - exposure**2) * (READ_NOISE_ELECTRONS / FULL_WELL_ELECTRONS) ** 2
    # Unlike NumPy's generators, SHAKE gives the same stream in every release, so an audit can reproduce the noise.
    random_bytes = np.frombuffer(hashlib.shake_128(seed.encode()).digest(light.size), np.uint8)
    noise: Channel = _NORMAL_QUANTILES.take(random_bytes).reshape(light.shape) * np.sqrt(shot_variance + read_variance)
    return noise
