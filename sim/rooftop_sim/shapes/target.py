"""Meshes and poses of the target and the bystander, as rigid parts that each rotate about their own origin."""

import math

import numpy as np

from rooftop_sim.shapes.figure import LevelOfDetail, build_dummy, build_person
from rooftop_sim.shapes.mesh import Mesh, build_box, merge_meshes
from rooftop_sim.spec import SceneSpec
from rooftop_sim.world import skeleton, variant
from rooftop_sim.world.colours import resolve_person_appearance_for_style
from rooftop_sim.world.layout import (
    Placement,
    Pose,
    compute_bystander_or_barrel_placement,
    compute_crate_size_m,
    compute_target_placement,
)

_BATTEN_M = 0.085
_BOARD_M = 0.02
_PLANK_COUNT = 6


def build_target_meshes(spec: SceneSpec, detail: LevelOfDetail, look: str = "game") -> dict[str, Mesh]:
    """Return the target's meshes by link name. A person has the colours that `look` assigns."""
    if spec.target == "none":
        return {}
    if spec.target == "crate":
        return {"crate": _build_crate(spec)}
    return _build_figure_meshes(spec, detail, look)


def build_bystander_meshes(spec: SceneSpec, detail: LevelOfDetail, look: str = "game") -> dict[str, Mesh]:
    """Return the bystander's meshes by link name."""
    return _build_figure_meshes(spec, detail, look) if spec.bystander else {}


def _build_figure_meshes(spec: SceneSpec, detail: LevelOfDetail, look: str) -> dict[str, Mesh]:
    build = variant.resolve_body_build(spec)
    links = (
        build_dummy(build, detail)
        if spec.target == "dummy"
        else build_person(resolve_person_appearance_for_style(spec, look), build, detail)
    )
    return {bone.name: links[bone.name].translate(np.negative(bone.pivot)) for bone in skeleton.build_bones(build)}


def compute_target_poses(spec: SceneSpec) -> dict[str, Pose]:
    """Return the pose of each of the target's parts before any push."""
    if spec.target == "none":
        return {}
    if spec.target == "crate":
        return {"crate": compute_target_placement(spec).compute_pose((0, 0, compute_crate_size_m(spec)[2] / 2))}
    return _compute_figure_poses(spec, compute_target_placement(spec))


def compute_bystander_poses(spec: SceneSpec) -> dict[str, Pose]:
    """Return the pose of each of the bystander's parts before any push."""
    return (
        _compute_figure_poses(spec, compute_bystander_or_barrel_placement(spec, spec.bystander))
        if spec.bystander
        else {}
    )


def _compute_figure_poses(spec: SceneSpec, placement: Placement) -> dict[str, Pose]:
    return {
        bone.name: placement.compute_pose(bone.pivot) for bone in skeleton.build_bones(variant.resolve_body_build(spec))
    }


def _build_crate(spec: SceneSpec) -> Mesh:
    rng = variant.create_rng(spec.variant, "crate")
    wood = np.array([206, 160, 104]) * rng.uniform(0.88, 1.05)

    def build_board(low: tuple[float, float, float], high: tuple[float, float, float], tone: float) -> Mesh:
        red, green, blue = (int(channel) for channel in wood * tone * rng.uniform(0.92, 1.06))
        return build_box(low, high, (red, green, blue)).apply_shading(rng.uniform(0.88, 1, 24))

    def build_panel(half_width: float, half_height: float, out_m: float, *, braced: bool) -> Mesh:
        """Build a framed wall of planks that faces +x."""
        face, back = out_m - _BOARD_M, out_m - 2 * _BOARD_M
        pitch = 2 * (half_height - _BOARD_M) / _PLANK_COUNT
        inner, span = half_width - _BATTEN_M, half_width - _BOARD_M
        lows = [_BOARD_M - half_height + k * pitch for k in range(_PLANK_COUNT)]
        boards = [build_board((back, -span, low + 0.005), (face, span, low + pitch - 0.005), 0.9) for low in lows]
        boards += [build_board((back, -span, low - 0.005), (face, span, low + 0.005), 0.4) for low in lows[1:]]
        for low in (-half_width, inner):
            boards.append(build_board((face, low, -half_height), (out_m, low + _BATTEN_M, half_height), 1.08))
        for low in (-half_height, half_height - _BATTEN_M):
            boards.append(build_board((face, -inner, low), (out_m, inner, low + _BATTEN_M), 1.04))
            for y in (-inner - _BATTEN_M / 2, inner + _BATTEN_M / 2):
                boards.append(
                    build_box((out_m, y - 0.008, low + 0.034), (out_m + 0.002, y + 0.008, low + 0.05), (60, 56, 54))
                )
        if braced:
            rise = half_height - _BATTEN_M
            reach = math.hypot(inner, rise)
            brace = build_board((face, -reach, -_BATTEN_M / 2), (out_m - 0.003, reach, _BATTEN_M / 2), 1.1)
            boards.append(brace.rotate_about_axis("x", math.degrees(math.atan2(rise, inner))))
        return merge_meshes(boards)

    half = np.array(compute_crate_size_m(spec)) / 2
    x, y, z = half
    inset = 0.002
    walls = [
        build_panel(y - inset, z - inset, x, braced=True).rotate_about_axis("z", angle_deg) for angle_deg in (0, 180)
    ]
    walls += [
        build_panel(x - inset, z - inset, y, braced=True).rotate_about_axis("z", angle_deg) for angle_deg in (90, 270)
    ]
    lids = [
        build_panel(y - inset, x - inset, z, braced=False).rotate_about_axis("y", angle_deg) for angle_deg in (90, 270)
    ]
    return merge_meshes([*walls, *lids, build_box(1.5 * _BOARD_M - half, half - 1.5 * _BOARD_M, (58, 40, 26))])
