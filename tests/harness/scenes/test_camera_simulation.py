"""A camera fault changes an image as optics and a sensor would."""

import io

import numpy as np
import pytest
from PIL import Image

from rooftop.scenes.camera import CameraFault
from rooftop.scenes.camera_simulation import apply_camera_fault


def alter_pixels(image, **settings):
    source = io.BytesIO()
    image.save(source, "PNG")
    altered = apply_camera_fault(source.getvalue(), CameraFault(**settings))
    assert altered == apply_camera_fault(source.getvalue(), CameraFault(**settings))
    return np.asarray(Image.open(io.BytesIO(altered)).convert("L"), float)


def decode_srgb(pixels):
    values = pixels / 255
    return np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)


@pytest.mark.parametrize("radius_px", [3, 20])
def test_blur_conserves_linear_light_and_spreads_an_edge_by_its_radius(radius_px):
    image = Image.new("L", (200, 40))
    image.paste(255, (100, 0, 200, 40))
    row = decode_srgb(alter_pixels(image, blur_px=radius_px))[20]
    assert row.mean() == pytest.approx(0.5, abs=0.01)
    # The central 80% of a disc's area spans 1.37 radii.
    assert ((row > 0.1) & (row < 0.9)).sum() == pytest.approx(1.37 * radius_px, rel=0.15)


def test_exposure_scales_linear_light_and_adds_shot_and_read_noise():
    white, black = (decode_srgb(alter_pixels(Image.new("L", (96, 96), grey), exposure=0.05)) for grey in (255, 0))
    assert white.mean() == pytest.approx(0.05, rel=0.02)
    assert white.std() > 3 * black.std() > 0


def test_dirt_is_opaque_at_its_centre_and_has_a_soft_edge():
    pixels = alter_pixels(Image.new("L", (400, 200), 200), occlusion=(0.25, 0.75, 0.15))
    assert pixels[150, 100] < 45
    assert pixels[:, 220:].min() >= 199
    assert np.abs(np.diff(pixels[150])).max() < 15


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        (Image.new("I;16", (9, 7), 128 * 257), 128),
        (Image.new("RGBA", (9, 7), (0, 0, 0, 0)), 255),
        (Image.new("P", (1, 1)), 0),
    ],
)
def test_every_pixel_format_keeps_its_size_and_brightness(image, expected):
    pixels = alter_pixels(image, blur_px=1000)
    assert pixels.shape == image.size[::-1]
    assert pixels.mean() == pytest.approx(expected, abs=1)
