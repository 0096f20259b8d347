"""The robot's camera: its pose, and the simulation of its lens and sensor."""

import mitsuba as mi
import numpy as np
from PIL import Image
from scipy import ndimage

from rooftop_sim.observation import HEIGHT_PX, WIDTH_PX
from rooftop_sim.traced.materials import MitsubaPlugin
from rooftop_sim.traced.procedural import Array, Rng, make_vector
from rooftop_sim.traced.sky import compute_direction
from rooftop_sim.world.variant import create_rng

OVERSAMPLING = 1.25
_FOV_DEG = 60
_PITCH_DEG = 13.5
_BARREL_DISTORTION = 0.035
_VIGNETTE = 0.22
_CHROMATIC_ABERRATION = (1.0005, 1, 0.9994)
_GLARE = ((2.5, 0.04), (22, 0.02))
"""The width in pixels and the fraction of the light of each glare halo."""
_LUMA = make_vector(0.3, 0.59, 0.11)


def build_variant_sensor(eye: Array, variant: int) -> MitsubaPlugin:
    """Build a sensor at `eye` with a random yaw and roll, since a level, centred figure looks like a video game."""
    rng = create_rng(variant, "mount")
    yaw_deg, roll = rng.uniform(7, 10), rng.uniform(-0.018, 0.018)
    return build_sensor(eye, yaw_deg=yaw_deg, pitch_deg=_PITCH_DEG, roll=roll)


def build_sensor(
    eye: Array, *, yaw_deg: float, pitch_deg: float, roll: float, oversampling: float = OVERSAMPLING
) -> MitsubaPlugin:
    """Build a sensor at `eye`, rotated left by `yaw_deg` and down by `pitch_deg`."""
    forward = compute_direction(*np.radians([yaw_deg, -pitch_deg]))
    size = {"width": int(WIDTH_PX * oversampling), "height": int(HEIGHT_PX * oversampling)}
    return {
        "type": "perspective",
        "fov": _FOV_DEG,
        "fov_axis": "y",
        "far_clip": 30_000,
        "to_world": mi.ScalarTransform4f().look_at(eye.tolist(), (eye + forward).tolist(), [0, roll, 1]),
        "film": {"type": "hdrfilm", "pixel_format": "rgba", "rfilter": {"type": "box"}, **size},
        "sampler": {"type": "multijitter"},
    }


def convert_radiance_to_image(rng: Rng, radiance: Array, colour: bool) -> Image.Image:
    """Convert linear `radiance` to an 8-bit image, with the lens effects, noise and tone curve of a small camera."""
    channels = np.moveaxis(_apply_lens_effects(radiance), -1, 0).astype("f4")
    size = WIDTH_PX, HEIGHT_PX
    image = np.stack(
        [np.asarray(Image.fromarray(plane).resize(size, Image.Resampling.BICUBIC)) for plane in channels], -1
    ).clip(0)
    grain = rng.normal(size=(HEIGHT_PX, WIDTH_PX, 1))
    if colour:
        grain = grain + 1.6 * ndimage.gaussian_filter(rng.normal(size=image.shape), (1, 1, 0))
    else:
        image = np.repeat(image @ _LUMA[:, None], 3, -1)
    shot_noise = grain * np.sqrt(7e-5 * image + 6e-7)
    return Image.fromarray(
        (_sharpen_image(_apply_tone_curve((image + shot_noise).clip(0))).clip(0, 1) * 255 + 0.5).astype("u1")
    )


def _apply_lens_effects(radiance: Array) -> Array:
    clamped = np.minimum(radiance, 4)
    radiance = radiance * (1 - sum(fraction for _, fraction in _GLARE))
    for width_px, fraction in _GLARE:
        radiance += fraction * ndimage.gaussian_filter(clamped, width_px * len(radiance) / HEIGHT_PX, axes=(0, 1))
    centre = (np.array(radiance.shape[:2])[:, None, None] - 1) / 2
    offset = np.indices(radiance.shape[:2]) - centre
    radius_squared = (offset**2).sum(0) / (centre**2).sum()
    distorted = offset * (1 + _BARREL_DISTORTION * radius_squared) / (1.001 + _BARREL_DISTORTION)
    planes = [
        ndimage.map_coordinates(radiance[..., channel], distorted * scale + centre, order=1, mode="nearest")
        for channel, scale in enumerate(_CHROMATIC_ABERRATION)
    ]
    return np.stack(planes, -1) * (1 - _VIGNETTE * radius_squared)[..., None]


def _apply_tone_curve(radiance: Array) -> Array:
    """Apply a filmic tone curve to `radiance`, and then the sRGB transfer function."""
    level = (radiance * (2.51 * radiance + 0.12) / (radiance * (2.43 * radiance + 0.8) + 0.17)).clip(0, 1)
    return np.where(level < 0.0031308, 12.92 * level, 1.055 * level ** (1 / 2.4) - 0.055)


def _sharpen_image(image: Array) -> Array:
    """Blur the chroma of `image` and sharpen its luma, as cameras do."""
    luma = image @ _LUMA
    chroma = 0.92 * ndimage.gaussian_filter(image - luma[..., None], 0.9, axes=(0, 1))
    edges = 0.35 * (luma - ndimage.gaussian_filter(luma, 0.9)) + 0.1 * (luma - ndimage.gaussian_filter(luma, 14))
    return (luma + edges)[..., None] + chroma
