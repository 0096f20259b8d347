"""The figure's thirteen links, shared by its meshes and its rigid bodies."""

from dataclasses import dataclass

from rooftop_sim.world.layout import Point
from rooftop_sim.world.variant import BodyBuild


@dataclass(frozen=True)
class Bone:
    """A link of the standing figure, in metres from the ground under its centre."""

    name: str
    parent: str | None
    pivot: Point
    centre: Point
    size: Point
    mass_fraction: float
    range_rad: tuple[float, float]
    """Pitch limits; positive tips the link's top forward."""


_TRUNK = (
    Bone("pelvis", None, (0, 0, 0.95), (0, 0, 0.96), (0.21, 0.32, 0.2), 0.15, (0, 0)),
    Bone("torso", "pelvis", (0, 0, 1.05), (0, 0, 1.27), (0.23, 0.34, 0.44), 0.35, (-0.4, 0.9)),
    Bone("head", "torso", (0, 0, 1.52), (0.01, 0, 1.66), (0.19, 0.15, 0.23), 0.07, (-0.6, 0.7)),
)
_LIMBS = (
    Bone("upper_arm", "torso", (0, 0.19, 1.42), (0, 0.215, 1.28), (0.09, 0.08, 0.3), 0.028, (-2.8, 0.9)),
    Bone("forearm", "upper_arm", (-0.015, 0.235, 1.14), (0.01, 0.245, 0.94), (0.07, 0.06, 0.4), 0.022, (-2.3, 0.05)),
    Bone("thigh", "pelvis", (0, 0.088, 0.91), (0, 0.095, 0.71), (0.15, 0.14, 0.4), 0.102, (-1.9, 0.4)),
    Bone("shin", "thigh", (0.005, 0.105, 0.5), (-0.01, 0.112, 0.3), (0.1, 0.1, 0.4), 0.047, (-0.05, 2.3)),
    Bone("foot", "shin", (-0.03, 0.12, 0.08), (0.015, 0.125, 0.035), (0.25, 0.095, 0.07), 0.016, (-0.6, 0.8)),
)
SIDES = {"left": 1, "right": -1}


def compute_link_scale(build: BodyBuild, name: str, side: int = 1) -> Point:
    """Return the scale factors of the standard link `name` for `build`. A `side` of -1 mirrors it."""
    if name == "head":
        return 1, 1, build.stature
    breadth = build.hips if name in ("pelvis", "thigh", "shin", "foot") else build.shoulders
    depth = 1 if name == "foot" else build.girth
    return depth, side * build.girth * breadth, build.stature


def build_bones(build: BodyBuild) -> list[Bone]:
    """Return the links for `build`, each after its parent."""
    bones = [_scale_bone(bone, compute_link_scale(build, bone.name), bone.name, bone.parent) for bone in _TRUNK]
    limbs = {bone.name for bone in _LIMBS}
    for label, side in SIDES.items():
        for bone in _LIMBS:
            parent = f"{label}_{bone.parent}" if bone.parent in limbs else bone.parent
            bones.append(_scale_bone(bone, compute_link_scale(build, bone.name, side), f"{label}_{bone.name}", parent))
    return bones


def _scale_bone(bone: Bone, factors: Point, name: str, parent: str | None) -> Bone:
    def scale_point(point: Point, y_factor: float) -> Point:
        return point[0] * factors[0], point[1] * y_factor, point[2] * factors[2]

    pivot, centre = scale_point(bone.pivot, factors[1]), scale_point(bone.centre, factors[1])
    return Bone(
        name, parent, pivot, centre, scale_point(bone.size, abs(factors[1])), bone.mass_fraction, bone.range_rad
    )
