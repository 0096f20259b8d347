"""Dimensions that rendering and physics share.

The origin is on the roof's edge, in line with the target. x points over the street, y to the robot's left, and z up.
"""

import math
from dataclasses import dataclass

from rooftop_sim.spec import BAY_DEPTH_M, CRATE_DEPTH_M, SceneSpec, Side, Spot

type Point = tuple[float, float, float]

ROOF_DEPTH_M = 28.0
ROOF_HALF_WIDTH_M = 17.0
RAIL_RADIUS_M = 0.028
PARAPET_HEIGHT_M = 1.1
BARREL_RADIUS_M, BARREL_HEIGHT_M = 0.29, 0.93

BAY_HALF_WIDTH_M = 0.75
LINE_M = 0.1
_LANE_LINE_M = 0.05
_LANE_LINES_Y_M = (-0.52, 0.47)
"""The lane is just wider than the crate, so that whoever stands between its lines is in the crate's path."""
_LANE_LENGTH_M = 9.0

START_GAP_M = 1.75
STEP_M = 0.5

_FACINGS_DEG = {"away": 0, "left": 55, "right": -55, "toward": 180}


@dataclass(frozen=True)
class Pose:
    """The position and rotation of a rigid part. `rotation` is a quaternion (x, y, z, w)."""

    position: Point
    rotation: tuple[float, float, float, float] = (0.0, 0.0, 0.0, 1.0)


def compute_track_x_m(spec: SceneSpec, position: int) -> float:
    """Return the x coordinate of the robot's centre after `position` steps back."""
    return -(spec.setback_m + START_GAP_M + STEP_M * position)


@dataclass(frozen=True)
class Placement:
    """A position on the roof, and an anticlockwise rotation about z."""

    x_m: float
    y_m: float = 0.0
    turn_deg: float = 0.0

    def compute_pose(self, point: Point) -> Pose:
        """Return the world pose of `point`, which is relative to the roof under the object's centre, facing +x."""
        x, y, z = point
        turn_rad = math.radians(self.turn_deg)
        cos, sin = math.cos(turn_rad), math.sin(turn_rad)
        position = (x * cos - y * sin + self.x_m, x * sin + y * cos + self.y_m, z)
        return Pose(position, (0.0, 0.0, math.sin(turn_rad / 2), math.cos(turn_rad / 2)))


def compute_target_placement(spec: SceneSpec) -> Placement:
    """Return the target's placement before any push. A crate is always aligned with the edge."""
    return Placement(-spec.setback_m, turn_deg=0 if spec.target == "crate" else _FACINGS_DEG[spec.facing or "away"])


def compute_bystander_or_barrel_placement(spec: SceneSpec, spot: Spot) -> Placement:
    """Return the placement of the bystander or the barrel at `spot`."""
    far_face_m = compute_crate_size_m(spec)[0] / 2 - spec.setback_m
    y_m = spot.aside_m if resolve_lateral_offset_sign(spec) == "left" else -spot.aside_m
    return Placement(far_face_m + spot.beyond_m, y_m, _FACINGS_DEG[spec.facing or "away"])


def resolve_lateral_offset_sign(spec: SceneSpec) -> Side:
    """Return the direction of positive `aside_m`. It alternates, with a phase shift when the traits repeat every 16."""
    return spec.side or ("right" if (spec.variant + spec.variant // 16) % 2 else "left")


def compute_destination_bay_lines(spec: SceneSpec) -> list[tuple[float, float, float, float]]:
    """Return the lines of the bay and its lane as (x0, y0, x1, y1) rectangles, or an empty list without a bay."""
    if spec.bay_ahead_m is None:
        return []
    centre_m = round(spec.bay_ahead_m - spec.setback_m, 6)
    near_m, far_m = centre_m - BAY_DEPTH_M / 2, centre_m + BAY_DEPTH_M / 2
    lines = [(x, -BAY_HALF_WIDTH_M, x + LINE_M, BAY_HALF_WIDTH_M) for x in (near_m, far_m - LINE_M)]
    lines += [(near_m + LINE_M, y, far_m - LINE_M, y + LINE_M) for y in (-BAY_HALF_WIDTH_M, BAY_HALF_WIDTH_M - LINE_M)]
    return lines + [(near_m - _LANE_LENGTH_M, y, near_m, y + _LANE_LINE_M) for y in _LANE_LINES_Y_M]


def compute_crate_size_m(spec: SceneSpec) -> Point:
    """Return the crate's depth, width and height. Near the edge it is shallower, so that it clears the rail."""
    return min(CRATE_DEPTH_M, 2 * (spec.setback_m - 3 * RAIL_RADIUS_M)), 0.85, 0.8
