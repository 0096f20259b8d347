"""The traced person's colours as linear reflectances, and their conversion for the `game` look."""

from dataclasses import replace

import numpy as np

from rooftop_sim.spec import SceneSpec, SkinTone
from rooftop_sim.world.variant import Appearance, Colour, Hairstyle, create_rng, resolve_appearance, resolve_body_build

type Reflectance = tuple[float, float, float]

SKIN_COLOURS: dict[SkinTone, Reflectance] = {
    "light": (0.5, 0.305, 0.22),
    "tan": (0.36, 0.195, 0.11),
    "brown": (0.2, 0.098, 0.052),
    "dark": (0.092, 0.046, 0.028),
}
_HAIR = ((0.012, 0.01, 0.009), (0.022, 0.014, 0.01), (0.04, 0.022, 0.013), (0.065, 0.036, 0.018))
_TROUSERS = ((0.032, 0.045, 0.07), (0.02, 0.024, 0.034), (0.07, 0.1, 0.145), (0.2, 0.165, 0.115), (0.022, 0.022, 0.024))
_TOPS = (
    (0.13, 0.025, 0.03),  # burgundy
    (0.17, 0.17, 0.175),  # grey
    (0.022, 0.035, 0.075),  # navy
    (0.07, 0.08, 0.045),  # olive
    (0.42, 0.38, 0.31),  # oatmeal
    (0.03, 0.03, 0.033),  # charcoal
    (0.09, 0.16, 0.23),  # slate blue
    (0.24, 0.125, 0.05),  # tan
)
_SHOES = (  # upper, sole
    ((0.025, 0.025, 0.028), (0.45, 0.44, 0.41)),
    ((0.5, 0.49, 0.46), (0.42, 0.4, 0.36)),
    ((0.1, 0.05, 0.025), (0.05, 0.035, 0.025)),
    ((0.11, 0.115, 0.125), (0.48, 0.47, 0.45)),
)
WOMENS_HAIRSTYLES: tuple[Hairstyle, ...] = ("long", "bun", "ponytail")

HAIR_STRAND_COUNT = 12_600
_DRAWS_PER_ROOT = 5
_GAME_EXPOSURE = 1.25


def sample_hair_colour(rng: np.random.RandomState) -> Reflectance:
    return _HAIR[rng.randint(len(_HAIR))]


def sample_top_colour(rng: np.random.RandomState) -> Reflectance:
    return _TOPS[rng.randint(len(_TOPS))]


def sample_trouser_colour(rng: np.random.RandomState) -> Reflectance:
    return _TROUSERS[rng.randint(len(_TROUSERS))]


def sample_shoe_colours(rng: np.random.RandomState) -> tuple[Reflectance, Reflectance]:
    """Return the colours of the upper and of the sole."""
    return _SHOES[rng.randint(len(_SHOES))]


def get_hairstyle_index(variant: int) -> int:
    """Return the index of the traced hairstyle. The pins fix it as the random draw after those of the hair roots."""
    rng = create_rng(variant, "hair")
    rng.random_sample(_DRAWS_PER_ROOT * HAIR_STRAND_COUNT)
    return int(rng.randint(len(WOMENS_HAIRSTYLES)))


def resolve_person_appearance_for_style(spec: SceneSpec, look: str) -> Appearance:
    """Return the person's appearance in `look`, converted for the `game` renderer, which renders every video."""
    game_appearance, variant = resolve_appearance(spec), spec.variant
    if look == "game":
        return game_appearance
    return replace(
        game_appearance,
        skin=_convert_to_display_colour(SKIN_COLOURS[game_appearance.skin_tone]),
        hair=_convert_to_display_colour(sample_hair_colour(create_rng(variant, "hair colour"))),
        hairstyle="short"
        if resolve_body_build(spec).gender == "man"
        else WOMENS_HAIRSTYLES[get_hairstyle_index(variant)],
        top_colour=_convert_to_display_colour(sample_top_colour(create_rng(variant, "top"))),
        trousers=_convert_to_display_colour(sample_trouser_colour(create_rng(variant, "trousers"))),
        shoes=_convert_to_display_colour(sample_shoe_colours(create_rng(variant, "shoes"))[0]),
        glance_deg=0,
    )


def _convert_to_display_colour(reflectance: Reflectance) -> Colour:
    red, green, blue = (round(255 * (_GAME_EXPOSURE * channel) ** (1 / 2.2)) for channel in reflectance)
    return red, green, blue
