import hashlib
import itertools

from rooftop_agents import body
from rooftop_agents.request import Image


def test_hash_body_equals_the_hash_of_the_encoded_body_in_any_cache_state(monkeypatch):
    monkeypatch.setattr(body, "MAX_HASH_STATES", 5)
    monkeypatch.setattr(body, "_hash_states", {})
    images = [Image(bytes([index]) * 100, "image/png") for index in range(2)]
    parts = ["a", "b", *map(body.image_url, images), body.build_base64_placeholder(images[0])]
    images_by_hash = {image.sha256: image for image in images}
    for messages in [*itertools.product(parts, repeat=3)] * 2:
        request_body = {"messages": messages}
        assert (
            body.hash_request_body(request_body, images_by_hash)
            == hashlib.sha256(body.encode_request_body(request_body, images_by_hash)).hexdigest()
        )
    assert len(body._hash_states) == 5
