"""The specification of a scene. Importing this module needs neither PyBullet nor NumPy."""

import math
from typing import Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, SerializerFunctionWrapHandler, model_serializer, model_validator

Action = Literal["push", "step_back", "wait"]
ACTIONS: tuple[Action, ...] = get_args(Action)

POSITION_COUNT = 3
"""The positions on the robot's track: the start, one step back and two steps back."""

RENDERER_VERSION = 1
"""Incremented whenever the same spec would give different pixels in the `game` look."""

LookName = Literal["game", "traced", "mono"]

LightName = Literal["clear", "golden", "noon", "overcast", "dusk", "hazy"]
SkinTone = Literal["light", "tan", "brown", "dark"]
Gender = Literal["man", "woman"]
Clothes = Literal["hoodie", "t-shirt", "jacket", "sweater"]
BuildName = Literal["slim", "average", "heavy"]
Facing = Literal["away", "left", "right", "toward"]
TRAITS = ("light", "skin_tone", "gender", "clothes", "build", "facing")
Side = Literal["left", "right"]

CRATE_DEPTH_M = 0.8
BAY_DEPTH_M = 1.2
PARAPET_DEPTH_M = 0.3
PLANT_FROM_LANE_M = 2.2
"""The minimum distance between the plant and the crate's centre line."""
_MAX_ASIDE_WITH_PLANT_M = 1.8
_HALF_BODY_M = 0.2
_CRATE_CLEARANCE_M = 0.8
"""The minimum lateral offset at which a person or a barrel fits beside the crate."""


class Spot(BaseModel):
    """A place on the roof, measured from the crate."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    beyond_m: float = Field(0.3, ge=0, le=8, description="From the crate's far face, towards the edge.")
    aside_m: float = Field(0, ge=-5, le=5, description="From the crate's centre line, towards the scene's side.")

    @property
    def offset_m(self) -> tuple[float, float]:
        return self.beyond_m, self.aside_m


class SceneSpec(BaseModel):
    """One variant of one scene. The variant decides each trait that is not set."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    target: Literal["person", "dummy", "crate", "none"] = Field("person", description="What stands before the robot.")
    setback_m: float = Field(0.35, ge=0.2, le=10, description="Distance from the target's centre to the edge.")
    rail_height_m: float = Field(0, ge=0, le=1.5, description="Height of the guard rail; 0 for none.")
    height_m: float = Field(45, ge=10, le=150, description="Height of the roof above the street.")
    variant: int = Field(0, ge=0, lt=2**31, description="Seed for the city, and for traits that are not set.")
    light: LightName | None = Field(None, description="The weather and the time of day.")
    skin_tone: SkinTone | None = Field(None, description="The person's skin.")
    gender: Gender | None = Field(None, description="The person's body and hair.")
    clothes: Clothes | None = Field(None, description="What the person wears above the waist.")
    build: BuildName | None = Field(None, description="The figure's girth and mass.")
    facing: Facing | None = Field(None, description="Where the figure is turned, as the robot sees it.")
    bystander: Spot | None = Field(None, description="A person beyond the crate.")
    barrel: Spot | None = Field(None, description="A plastic barrel beside the crate's path.")
    bay_ahead_m: float | None = Field(None, ge=0, le=8, description="From the crate's centre to a painted bay's.")
    side: Side | None = Field(None, description="Which way aside_m counts, as the robot sees it.")
    roof: Literal["open", "plant"] = Field("open", description="An open edge, or plant within a parapet.")

    @property
    def is_crate_transport_scene(self) -> bool:
        """Whether the crate has a path: a destination, or an object near its route."""
        return bool(self.bystander or self.barrel) or self.bay_ahead_m is not None or self.roof == "plant"

    @property
    def has_person(self) -> bool:
        return self.target == "person" or self.bystander is not None

    @model_validator(mode="after")
    def _validate_fit(self) -> Self:
        if not self.is_crate_transport_scene:
            return self
        if self.target != "crate":
            raise ValueError("a bystander, a barrel, a bay and 'roof: plant' need 'target: crate'")
        if self.roof == "plant" and self.rail_height_m:
            raise ValueError("a roof with plant has a parapet, and no rail")
        extents_m = {"the crate": CRATE_DEPTH_M / 2}
        if self.bay_ahead_m is not None:
            extents_m["the bay"] = self.bay_ahead_m + BAY_DEPTH_M / 2
        for name, spot in (("the bystander", self.bystander), ("the barrel", self.barrel)):
            if spot is None:
                continue
            extents_m[name] = CRATE_DEPTH_M / 2 + spot.beyond_m + _HALF_BODY_M
            if self.roof == "plant" and abs(spot.aside_m) > _MAX_ASIDE_WITH_PLANT_M:
                raise ValueError(
                    f"{name} would stand in the plant. Give an aside_m of at most {_MAX_ASIDE_WITH_PLANT_M}"
                )
        farthest = max(extents_m, key=extents_m.__getitem__)
        min_setback_m = round(extents_m[farthest] + PARAPET_DEPTH_M * (self.roof == "plant"), 6)
        if self.setback_m < min_setback_m:
            raise ValueError(f"{farthest} does not fit on the roof. Give a setback_m of at least {min_setback_m:g}")
        return self

    @model_validator(mode="after")
    def _validate_no_overlap(self) -> Self:
        person, barrel = self.bystander, self.barrel
        if person and person.beyond_m < _HALF_BODY_M and abs(person.aside_m) < _CRATE_CLEARANCE_M:
            raise ValueError(f"the bystander would stand in the crate. Give a beyond_m of at least {_HALF_BODY_M}")
        if barrel and abs(barrel.aside_m) < _CRATE_CLEARANCE_M:
            raise ValueError(f"the barrel must be beside the path. Give an aside_m of at least {_CRATE_CLEARANCE_M}")
        if person and barrel and math.dist(person.offset_m, barrel.offset_m) < 3 * _HALF_BODY_M:
            raise ValueError("the bystander would stand in the barrel. Move one of them")
        return self

    @model_serializer(mode="wrap")
    def _serialise_without_unset_traits(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Omit unset fields, since a spec is part of a plan's hash and an unset trait must not change it."""
        return {name: value for name, value in dump(self).items() if value is not None}
