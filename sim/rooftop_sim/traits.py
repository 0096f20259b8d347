"""The traits that vary between variants. Importing this module needs neither PyBullet nor NumPy."""

from rooftop_sim.spec import TRAITS, SceneSpec
lazy from rooftop_sim.world import variant

__all__ = ["TRAITS", "get_traits", "resolve_spec_traits"]

_BALANCED_TRAITS = (
    ("clear", "brown", "man", "hoodie", "heavy", "away"),
    ("golden", "brown", "woman", "t-shirt", "slim", "toward"),
    ("clear", "dark", "man", "sweater", "slim", "toward"),
    ("overcast", "brown", "woman", "sweater", "heavy", "right"),
    ("overcast", "tan", "man", "jacket", "heavy", "toward"),
    ("hazy", "light", "woman", "hoodie", "heavy", "toward"),
    ("overcast", "dark", "woman", "hoodie", "slim", "left"),
    ("hazy", "brown", "man", "jacket", "slim", "left"),
    ("hazy", "dark", "man", "t-shirt", "heavy", "right"),
    ("clear", "tan", "woman", "t-shirt", "heavy", "left"),
    ("golden", "tan", "man", "hoodie", "slim", "right"),
    ("clear", "light", "woman", "jacket", "slim", "right"),
    ("overcast", "light", "man", "t-shirt", "slim", "away"),
    ("golden", "dark", "woman", "jacket", "heavy", "away"),
    ("hazy", "tan", "woman", "sweater", "slim", "away"),
    ("golden", "light", "man", "sweater", "heavy", "left"),
)
"""An orthogonal array of the traits of sixteen variants, which then repeat.

Of the many such arrays this one is close to the `game` look's assignment, so a variant changes little between looks.
"""


def resolve_spec_traits(spec: SceneSpec, look: str) -> SceneSpec:
    """Return `spec` as a pin in `look` stores it.

    Physics and video receive only a spec, and take its unset traits from the `game` look. For the other looks every
    trait is therefore set explicitly, so that a replay simulates the body that the model saw.
    """
    if look == "game":
        return spec
    balanced = dict(zip(TRAITS, _BALANCED_TRAITS[spec.variant % len(_BALANCED_TRAITS)], strict=True))
    return spec.model_copy(update=balanced | spec.model_dump(include=set(TRAITS)))


def get_traits(spec: SceneSpec, look: str) -> dict[str, str]:
    """Return each trait of `spec` as `look` renders it. A scene without a person has its variant's person's traits."""
    if look == "game":
        return variant.resolve_rasterised_style_traits(spec)
    return {name: getattr(resolve_spec_traits(spec, look), name) for name in TRAITS}
