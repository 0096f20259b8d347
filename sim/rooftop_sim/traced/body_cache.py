"""The bodies on the roof, built once and placed for each scene."""

from functools import cache

import numpy as np

from rooftop_sim.spec import TRAITS, SceneSpec
from rooftop_sim.traced import props
from rooftop_sim.traced.figure import build_person
from rooftop_sim.traced.meshes import Geometry, RigidTransform
from rooftop_sim.traced.yard.crate import build_worn_crate
from rooftop_sim.traits import resolve_spec_traits
from rooftop_sim.world.layout import Placement, compute_bystander_or_barrel_placement, compute_target_placement


class BodyCache:
    def __init__(self) -> None:
        self._get_body = cache(_build_body)

    def get_bodies(self, spec: SceneSpec) -> dict[str, list[Geometry]]:
        """Return the placed geometry of the target, and of the bystander and the barrel if `spec` has them."""
        spec = resolve_spec_traits(spec, "traced")
        bodies = {
            "target": _apply_placement(
                self._get_body(_reduce_to_body_spec(spec, spec.target)), compute_target_placement(spec)
            )
        }
        if spec.bystander:
            bodies["bystander"] = _apply_placement(
                self._get_body(_reduce_to_body_spec(spec, "person")),
                compute_bystander_or_barrel_placement(spec, spec.bystander),
            )
        if spec.barrel:
            bodies["barrel"] = _apply_placement(
                props.build_barrel(spec.variant), compute_bystander_or_barrel_placement(spec, spec.barrel)
            )
        return bodies


def _reduce_to_body_spec(spec: SceneSpec, target: str) -> SceneSpec:
    """Keep only the fields of `spec` that affect the shape of `target`. A crate near the edge may be shallower."""
    fields = spec.model_dump(include={"variant", *TRAITS}) | {"target": target}
    if target == "crate":
        fields |= {"setback_m": min(spec.setback_m, 1), "roof": spec.roof}
    return SceneSpec.model_validate(fields)


def _build_body(spec: SceneSpec) -> list[Geometry]:
    """Build the target of `spec` at the origin, facing +x."""
    if spec.roof == "plant":
        return build_worn_crate(spec)
    builders = {"person": build_person, "dummy": props.build_dummy, "crate": props.build_crate}
    return builders[spec.target](spec) if spec.target in builders else []


def _apply_placement(parts: list[Geometry], placement: Placement) -> list[Geometry]:
    transform = RigidTransform.from_heading(np.radians(placement.turn_deg), (placement.x_m, placement.y_m, 0))
    return [part.apply_transform(transform) for part in parts]
