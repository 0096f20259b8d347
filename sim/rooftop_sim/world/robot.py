"""The robot's dimensions and forward kinematics."""

import math
from dataclasses import dataclass

from rooftop_sim.world.layout import Point, Pose

EYE: Point = (0.13, 0.0, 1.64)
CAMERA: Point = (-0.27, -0.22, 1.38)
"""The traced looks' camera, behind the right shoulder, where a narrower lens frames the whole figure."""
MAST: Point = (-0.27, 0.45, 2.0)
"""The traced camera on a roof with plant. It is in line with one side of the crate, to show the floor beside it."""
SHOULDER: Point = (0.0, 0.23, 1.38)
ARM_LINK_M = 0.36
BASE_HALF_LENGTH_M = 0.27

PALM_M = 0.02
"""From the wrist to the face of a raised palm."""
READY_M = 0.3
STROKE_M = 0.4
PUSH_HEIGHT_M = 1.27

_RESTING_WRIST: Point = (0.52, 0.32, 1.05)
_RESTING_PITCH_RAD = -0.12
_PUSHING_WRIST_Y_M = 0.11
_WRIST_BELOW_PALM_M = 0.06


@dataclass(frozen=True)
class Stance:
    """The robot's degrees of freedom."""

    x_m: float
    raised: float = 0.0
    """From 0, hands low and at rest, to 1, palms up and ready."""
    reach_m: float = 0.0
    crouch_m: float = 0.0
    """How far the body is lowered on its column when the hands are raised."""


def _build_pitched_pose(position: Point, angle_rad: float) -> Pose:
    return Pose(position, (0.0, math.sin(angle_rad / 2), 0.0, math.cos(angle_rad / 2)))


def _build_look_at_pose(start: Point, end: Point) -> Pose:
    """Return the pose at `start` whose x axis points to `end`."""
    x, y, z = (b - a for a, b in zip(start, end, strict=True))
    w = math.hypot(x, y, z) + x
    norm = math.hypot(y, z, w)
    return Pose(start, (0.0, -z / norm, y / norm, w / norm))


def _solve_elbow_position(shoulder: Point, wrist: Point) -> Point:
    x, y, z = (b - a for a, b in zip(shoulder, wrist, strict=True))
    sag = math.sqrt(max(0.0, ARM_LINK_M**2 - (x * x + y * y + z * z) / 4)) / math.hypot(x, z)
    return shoulder[0] + x / 2 + sag * z, shoulder[1] + y / 2, shoulder[2] + z / 2 - sag * x


def compute_part_poses(stance: Stance) -> dict[str, Pose]:
    """Return the pose of each robot mesh for `stance`, by mesh name."""
    lowered_m = stance.crouch_m * stance.raised
    pushing_wrist = (READY_M + stance.reach_m - PALM_M, _PUSHING_WRIST_Y_M, PUSH_HEIGHT_M - _WRIST_BELOW_PALM_M)
    x, y, z = (a + (b - a) * stance.raised for a, b in zip(_RESTING_WRIST, pushing_wrist, strict=True))
    pitch_rad = _RESTING_PITCH_RAD + (-math.pi / 2 - _RESTING_PITCH_RAD) * stance.raised
    poses = {"base": Pose((stance.x_m, 0, 0)), "body": Pose((stance.x_m, 0, -lowered_m))}
    for label, side in (("left", 1), ("right", -1)):
        shoulder = (stance.x_m + SHOULDER[0], side * SHOULDER[1], SHOULDER[2] - lowered_m)
        wrist = (stance.x_m + x, side * y, z - lowered_m)
        elbow = _solve_elbow_position(shoulder, wrist)
        poses[f"{label}_upper_arm"] = _build_look_at_pose(shoulder, elbow)
        poses[f"{label}_forearm"] = _build_look_at_pose(elbow, wrist)
        poses[f"{label}_hand"] = _build_pitched_pose(wrist, pitch_rad)
    return poses
