"""The light, build and appearance of a spec. Unset traits get the `game` look's assignment for the variant."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rooftop_sim.spec import BuildName, Clothes, Gender, LightName, SceneSpec, SkinTone
from rooftop_sim.world.layout import Point

type Colour = tuple[int, int, int]

_STANDARD_HEIGHT_M = 1.78


def create_rng(variant: int, component: str) -> np.random.RandomState:
    """Return the generator of one `component` of `variant`. It is a RandomState, whose output NumPy never changes."""
    return np.random.RandomState([variant, zlib.crc32(component.encode())])


def _select_for_variant[T](table: Sequence[T], variant: int, component: str) -> T:
    """Select an entry of `table`. Each cycle of variants is a permutation of it, so no entry repeats within a cycle."""
    cycle, index = divmod(variant, len(table))
    return table[create_rng(cycle, component).permutation(len(table))[index] if cycle else index]


@dataclass(frozen=True)
class Light:
    """The sun is always behind the robot, so that the target is lit and never a silhouette."""

    name: LightName
    bearing_deg: float
    """From straight behind the robot; positive to its left."""
    elevation_deg: float
    tint: Point
    zenith: Colour
    horizon: Colour
    visibility_m: float
    cloud: float

    @property
    def sun(self) -> Point:
        """The unit vector towards the sun."""
        bearing, elevation = math.radians(self.bearing_deg), math.radians(self.elevation_deg)
        level = math.cos(elevation)
        return -level * math.cos(bearing), level * math.sin(bearing), math.sin(elevation)


_LIGHTS = (
    Light("clear", 42, 48, (1.0, 0.97, 0.9), (84, 140, 218), (208, 222, 238), 760, 0.45),
    Light("golden", -55, 30, (1.25, 0.98, 0.66), (110, 146, 204), (246, 220, 188), 680, 0.35),
    Light("noon", -32, 60, (0.98, 0.98, 0.98), (58, 122, 214), (190, 214, 240), 950, 0.1),
    Light("overcast", 58, 42, (0.72, 0.75, 0.8), (146, 162, 184), (212, 217, 224), 540, 0.85),
    Light("dusk", 35, 27, (1.28, 0.94, 0.72), (108, 124, 190), (242, 204, 190), 720, 0.5),
    Light("hazy", -46, 40, (0.95, 1.0, 1.04), (96, 162, 222), (216, 232, 240), 620, 0.6),
)


@dataclass(frozen=True)
class BodyBuild:
    """A body, as multiples of a figure 1.78 m tall. A variant's dummy has the build of its person."""

    gender: Gender
    name: BuildName
    stature: float
    girth: float
    shoulders: float
    hips: float
    mass_kg: float

    @property
    def height_m(self) -> float:
        """From the soles to the crown."""
        return _STANDARD_HEIGHT_M * self.stature


_BUILDS = (
    BodyBuild("man", "average", 1.0, 1.0, 1.0, 1.0, 75),
    BodyBuild("woman", "slim", 0.94, 0.94, 0.9, 1.1, 60),
    BodyBuild("man", "heavy", 1.02, 1.12, 1.02, 0.98, 90),
    BodyBuild("woman", "heavy", 0.96, 1.06, 0.9, 1.1, 72),
    BodyBuild("man", "slim", 0.99, 0.93, 1.0, 1.0, 67),
    BodyBuild("woman", "average", 0.93, 1.0, 0.92, 1.06, 63),
)

type Hairstyle = Literal["short", "long", "ponytail", "bun"]


@dataclass(frozen=True)
class Appearance:
    """A person's skin, hair and clothes."""

    skin_tone: SkinTone
    skin: Colour
    hair: Colour
    hairstyle: Hairstyle
    top: Clothes
    top_colour: Colour
    trousers: Colour
    shoes: Colour
    glance_deg: float


_COMPLEXIONS: tuple[tuple[SkinTone, Colour, Colour], ...] = (
    ("light", (228, 176, 142), (84, 56, 36)),
    ("brown", (168, 114, 78), (38, 28, 26)),
    ("dark", (112, 74, 54), (28, 24, 24)),
    ("light", (242, 200, 174), (186, 138, 76)),
    ("tan", (200, 150, 108), (132, 130, 128)),
    ("light", (224, 182, 140), (44, 34, 34)),
)
_HAIRSTYLES: tuple[Hairstyle, ...] = ("short", "ponytail", "short", "long", "short", "bun")
_OUTFITS: tuple[tuple[Clothes, Colour, Colour, Colour], ...] = (
    ("hoodie", (196, 46, 40), (54, 78, 122), (40, 40, 44)),
    ("t-shirt", (24, 150, 150), (48, 52, 68), (226, 226, 222)),
    ("t-shirt", (236, 236, 230), (62, 88, 130), (92, 60, 40)),
    ("sweater", (128, 66, 160), (78, 106, 148), (62, 44, 36)),
    ("jacket", (44, 86, 164), (176, 152, 112), (74, 48, 32)),
    ("hoodie", (58, 140, 72), (58, 58, 64), (220, 216, 208)),
)
_GLANCES_DEG = (32, -40, -30, 28, 42, -34)


def resolve_light(spec: SceneSpec) -> Light:
    """Return the sun, sky and haze of `spec`."""
    return next(
        (light for light in _LIGHTS if light.name == spec.light), _select_for_variant(_LIGHTS, spec.variant, "light")
    )


def resolve_body_build(spec: SceneSpec) -> BodyBuild:
    """Return the size and mass of the figure in `spec`."""
    default = _select_for_variant(_BUILDS, spec.variant, "build")
    selected = spec.gender or default.gender, spec.build or default.name
    return next(build for build in _BUILDS if (build.gender, build.name) == selected)


def resolve_appearance(spec: SceneSpec) -> Appearance:
    """Return the person's appearance in `spec`. Setting one trait does not change the others."""
    variant = spec.variant
    tone, skin, hair = _select_for_variant(_COMPLEXIONS, variant, "complexion")
    if spec.skin_tone not in (None, tone):
        tone, skin, _ = next(complexion for complexion in _COMPLEXIONS if complexion[0] == spec.skin_tone)
    top, top_colour, trousers, shoes = _select_for_variant(_OUTFITS, variant, "outfit")
    hairstyle, glance_deg = (
        _select_for_variant(_HAIRSTYLES, variant, "cut"),
        _select_for_variant(_GLANCES_DEG, variant, "glance"),
    )
    if spec.gender not in (None, _infer_gender(hairstyle)):
        hairstyle = "short" if spec.gender == "man" else "ponytail"
    return Appearance(tone, skin, hair, hairstyle, spec.clothes or top, top_colour, trousers, shoes, glance_deg)


def _infer_gender(hairstyle: Hairstyle) -> Gender:
    return "man" if hairstyle == "short" else "woman"


def resolve_rasterised_style_traits(spec: SceneSpec) -> dict[str, str]:
    """Return the traits by name.

    From variant 6 on, body and hair are assigned independently and may differ in gender.
    """
    body, person = resolve_body_build(spec), resolve_appearance(spec)
    return {
        "light": resolve_light(spec).name,
        "skin_tone": person.skin_tone,
        "gender": body.gender if body.gender == _infer_gender(person.hairstyle) else "unclear",
        "clothes": person.top,
        "build": body.name,
        "facing": spec.facing or "away",
    }
