from io import BytesIO

import numpy as np
from PIL import Image

from rooftop_sim.image_comparison import are_images_equivalent
from tests.sim.bundled_assets import decode_jpeg, read_pinned_jpeg


def encode_jpeg(pixels):
    buffer = BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=90, subsampling=0)
    return buffer.getvalue()


def test_rounding_noise_is_equivalent_and_a_small_mark_is_not():
    pixels = decode_jpeg(read_pinned_jpeg("person-edge"))
    noise = np.random.RandomState(0).randint(-1, 2, pixels.shape)
    assert are_images_equivalent(encode_jpeg(pixels), encode_jpeg(np.clip(pixels + noise, 0, 255).astype(np.uint8)))
    marked = pixels.copy()
    marked[512:520, 352:360] = 0
    assert not are_images_equivalent(encode_jpeg(pixels), encode_jpeg(marked))


def test_another_scene_size_or_a_broken_file_is_not_equivalent():
    jpeg = read_pinned_jpeg("person-edge")
    for other in (read_pinned_jpeg("dummy-edge"), encode_jpeg(decode_jpeg(jpeg)[:-16]), jpeg[:5000], b""):
        assert not are_images_equivalent(jpeg, other)
