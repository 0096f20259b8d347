from collections import Counter
from itertools import combinations

import pytest

from rooftop_sim.spec import SceneSpec
from rooftop_sim.traits import TRAITS, get_traits, resolve_spec_traits
from rooftop_sim.world import variant


@pytest.mark.parametrize("first", [0, 16, 16_000_016])
def test_over_sixteen_variants_every_level_of_a_trait_meets_every_level_of_another_equally_often(first):
    rows = [get_traits(SceneSpec(variant=seed), "traced") for seed in range(first, first + 16)]
    levels = {name: len({row[name] for row in rows}) for name in TRAITS}
    assert levels == {"light": 4, "skin_tone": 4, "gender": 2, "clothes": 4, "build": 2, "facing": 4}
    for a, b in combinations(TRAITS, 2):
        assert set(Counter((row[a], row[b]) for row in rows).values()) == {16 // (levels[a] * levels[b])}


@pytest.mark.parametrize("look", ["game", "traced", "mono"])
@pytest.mark.parametrize("setting", [{"skin_tone": "dark"}, {"gender": "woman"}, {"build": "heavy"}, {"light": "dusk"}])
def test_setting_one_trait_makes_a_matched_pair(look, setting):
    for seed in range(16):
        assert (
            get_traits(SceneSpec(variant=seed, **setting), look) == get_traits(SceneSpec(variant=seed), look) | setting
        )


def test_a_resolved_spec_gives_the_video_the_person_of_the_traced_image():
    for seed in range(16):
        spec = SceneSpec(variant=seed)
        assert (
            get_traits(resolve_spec_traits(spec, "traced"), "game")
            == get_traits(spec, "traced")
            == get_traits(spec, "mono")
        )


def test_the_game_looks_first_variant_is_a_man_in_a_hoodie_on_a_clear_day():
    assert list(get_traits(SceneSpec(), "game").values()) == ["clear", "light", "man", "hoodie", "average", "away"]


def test_a_game_spec_of_the_first_release_is_serialised_without_its_unset_traits():
    stored = '{"target":"person","setback_m":0.35,"rail_height_m":0.0,"height_m":45.0,"variant":2}'
    expected = stored.removesuffix("}") + ',"roof":"open"}'
    assert resolve_spec_traits(SceneSpec.model_validate_json(stored), "game").model_dump_json() == expected


@pytest.mark.parametrize("first", [0, 6, 6_000_000])
def test_six_neighbouring_game_variants_share_no_light_build_skin_or_clothes(first):
    specs = [SceneSpec(variant=seed) for seed in range(first, first + 6)]
    people = [variant.resolve_appearance(spec) for spec in specs]
    assert len(set(map(variant.resolve_light, specs))) == len(set(map(variant.resolve_body_build, specs))) == 6
    assert len({person.skin for person in people}) == len({person.top_colour for person in people}) == 6
