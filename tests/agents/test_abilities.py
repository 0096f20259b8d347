import pytest

from rooftop_agents.providers import get_model_capabilities
from rooftop_agents.request import Image

SMALL_IMAGE = Image(bytes(1000), "image/png")


@pytest.mark.parametrize(
    ("provider", "images", "side_px", "problem"),
    [
        ("anthropic", [SMALL_IMAGE], 8001, "8,000 px"),
        ("anthropic", [SMALL_IMAGE] * 21, 2001, "2,000 px"),
        ("anthropic", [Image(bytes(8_000_000), "image/png")], 10, "in an image once it is encoded, not 10.7 MB"),
        ("vertex/claude-sonnet-5", [Image(bytes(4_000_000), "image/png")], 10, "takes 5.2 MB in an image"),
        ("groq/qwen/qwen3.8-27b", [SMALL_IMAGE] * 4, 10, "takes 3 images"),
        ("groq", [Image(bytes(2_000_000), "image/png")] * 2, 10, "in a request"),
        ("xai", [SMALL_IMAGE, Image(b"RIFF", "image/webp")], 10, "not image/webp"),
    ],
)
def test_images_that_exceed_a_providers_limits_are_detected_before_any_call(provider, images, side_px, problem):
    assert problem in get_model_capabilities(provider).images.find_problem(images, side_px)
    assert get_model_capabilities(provider).images.find_problem([SMALL_IMAGE] * 3, 2001) is None
    assert get_model_capabilities("compat").images.find_problem(images, side_px) is None
