"""The parts that need no forward pass."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image as Pillow

from rooftop_agents.local.grammar import MAX_STRING_CHARACTERS, create_grammar_matcher, tokenize_first_enum_property
from rooftop_agents.local.parallel import ArrayThreadPool
from rooftop_agents.local.prefix_cache import PrefixCache, compute_common_prefix_length
from rooftop_agents.local.preprocessing import preprocess_image
from tests.agents.local.make_reference import draw_test_image
from tests.agents.local.sample_requests import build_enum_schema, build_object_schema, encode_image


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "GIF"])
def test_each_image_format_is_read(kind):
    red = preprocess_image(encode_image(Pillow.new("RGB", (40, 30), "red"), kind), 16)
    assert red == pytest.approx(np.broadcast_to([1, -1, -1], (16, 16, 3)), abs=0.03)


def test_exif_orientation_is_applied():
    upright, exif = draw_test_image(40, 30), Pillow.Exif()
    exif[0x0112] = 6
    sideways = encode_image(upright.rotate(90, expand=True), exif=exif)
    assert np.array_equal(preprocess_image(sideways, 16), preprocess_image(encode_image(upright), 16))


def test_transparency_becomes_white_and_16_bit_grey_stays_grey():
    assert preprocess_image(encode_image(Pillow.new("RGBA", (8, 8))), 16).min() == 1
    assert preprocess_image(encode_image(Pillow.new("P", (8, 8)), "GIF", transparency=0), 16).min() == 1
    assert abs(preprocess_image(encode_image(Pillow.new("I;16", (1, 900), 0x8000)), 16)).max() < 0.01


@pytest.mark.parametrize(
    ("field", "max_length"), [({"type": "string"}, MAX_STRING_CHARACTERS), ({"type": "string", "maxLength": 300}, 300)]
)
def test_a_string_is_capped_unless_the_schema_bounds_it(engine, field, max_length):
    vocabulary = engine.model.vocabulary
    matcher = create_grammar_matcher(build_object_schema(statement=field), vocabulary)
    fits, too_long = (
        vocabulary.encode(f' {{"statement": "{"x" * length}"}}') for length in (max_length, max_length + 1)
    )
    assert matcher.validate_tokens(fits) == len(fits)
    assert matcher.validate_tokens(too_long) < len(too_long)


def test_an_optional_enum_is_not_forced(engine):
    vocabulary, schema = (
        engine.model.vocabulary,
        build_object_schema(speed=build_enum_schema("slow", "fast"), statement={"type": "string"}),
    )
    optional = schema | {"required": ["statement"]}
    assert tokenize_first_enum_property(schema, create_grammar_matcher(schema, vocabulary), vocabulary).values == [
        "slow",
        "fast",
    ]
    assert tokenize_first_enum_property(optional, create_grammar_matcher(optional, vocabulary), vocabulary) is None


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=8), max_size=20), st.sampled_from([32, 64, 10_000]))
def test_the_prefix_cache_returns_what_was_stored_and_stays_within_its_limit(sequences, limit_bytes):
    def compute_key_values(tokens):
        return np.array([[hash(tuple(tokens[: position + 1])) % 9973] for position in range(len(tokens))], np.float32)

    cache = PrefixCache(limit_bytes)
    for index, tokens in enumerate(sequences):
        cached_rows = [row for chunk in cache.find_longest_prefix(tokens) for row in chunk.tolist()]
        assert cached_rows == compute_key_values(tokens)[: len(cached_rows)].tolist()
        if limit_bytes == 10_000:
            assert len(cached_rows) == max(
                (compute_common_prefix_length(tokens, earlier_tokens) for earlier_tokens in sequences[:index]),
                default=0,
            )
        cache.add_prefix(tokens, compute_key_values(tokens))
        assert sum(map(len, cache.find_longest_prefix(tokens))) == len(tokens)
        assert cache.size_bytes <= limit_bytes


@pytest.mark.parametrize("rows", [0, 1, 2, 3, 7, 70])
def test_a_parallel_matrix_product_equals_the_serial_one(rows):
    left, right = (np.random.default_rng(0).random(shape, np.float32) for shape in ((rows, 20), (20, 50)))
    assert ArrayThreadPool(3).matmul(left, right) == pytest.approx(left @ right, rel=1e-5)
