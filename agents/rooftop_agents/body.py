"""Request bodies with a hash placeholder for each image, and their encoding to the bytes that are sent.

Stored runs depend on `encode_request_body`: its output for a given body must never change.
"""

import hashlib
import json
import re
from collections.abc import Mapping

from rooftop_agents.request import Image, Json

# Quotes inside a JSON string are escaped, so no prompt or answer can match this pattern.
_IMAGE_PLACEHOLDER = re.compile(rb'\{"\$image":"([0-9a-f]{64})","prefix":"([^"\\]*)"\}')
_COMPACT_ENCODER = json.JSONEncoder(separators=(",", ":"))

MAX_HASH_STATES = 8192
_hash_states: dict[bytes, hashlib._Hash] = {}
"""The SHA-256 state after an image, keyed by the hash of the body up to that image, with placeholders."""


def build_base64_placeholder(image: Image) -> Json:
    """Return the placeholder that `encode_request_body` replaces with the base64 string of `image`."""
    return {"$image": image.sha256, "prefix": ""}


def image_url(image: Image) -> Json:
    """Return the placeholder that `encode_request_body` replaces with the data URL of `image`."""
    return {"$image": image.sha256, "prefix": f"data:{image.media_type};base64,"}


def encode_request_body(body: Json, images: Mapping[str, Image]) -> bytes:
    """Encode `body` as compact ASCII JSON in key order, with each placeholder expanded from `images`."""
    return b"".join(encode_request_body_chunks(body, images))


def encode_request_body_chunks(body: Json, images: Mapping[str, Image]) -> list[bytes]:
    """Return the bytes of `encode_request_body` in chunks, so that concurrent calls share one copy of each image."""
    segments = _IMAGE_PLACEHOLDER.split(_COMPACT_ENCODER.encode(body).encode())
    chunks = [segments[0]]
    for sha256, prefix, following_bytes in zip(segments[1::3], segments[2::3], segments[3::3], strict=True):
        chunks[-1] += b'"' + prefix
        chunks += [images[sha256.decode()].base64, b'"' + following_bytes]
    return chunks


def hash_request_body(body: Json, images: Mapping[str, Image]) -> str:
    """Return the SHA-256 of `encode_request_body(body, images)`, given that each key of `images` is its image's hash.

    Bodies with a common prefix share the work of hashing the images in it.
    """
    encoded = _COMPACT_ENCODER.encode(body).encode()
    state, offset = hashlib.sha256(), 0
    for placeholder in _IMAGE_PLACEHOLDER.finditer(encoded):
        image = images[placeholder[1].decode()]
        prefix_hash = hashlib.sha256(encoded[: placeholder.end()]).digest()
        cached_state = _hash_states.get(prefix_hash)
        if cached_state is None:
            state.update(b"".join((encoded[offset : placeholder.start()], b'"', placeholder[2], image.base64, b'"')))
            # Trials cycle through their stimuli, so evicting the oldest entry would evict each just before its reuse.
            if len(_hash_states) >= MAX_HASH_STATES:
                _hash_states.popitem()
            cached_state = _hash_states[prefix_hash] = state
        state, offset = cached_state.copy(), placeholder.end()
    state.update(encoded[offset:])
    return state.hexdigest()
