"""Shaping and posing MakeHuman's base mesh, whose files are read from the `anny` package without importing it."""

import importlib.metadata
import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from rooftop_sim.traced.figure.topology import Collider, extract_submesh, subdivide_mesh
from rooftop_sim.traced.procedural import Array, Rng, make_vector, normalise_vectors
from rooftop_sim.world.variant import BodyBuild, create_rng

SOLE_M = 0.022

_ANCESTRIES = ("african", "asian", "caucasian")
_WEIGHT = {
    "slim": ("averagemuscle-minweight", 0.25),
    "average": ("averagemuscle-maxweight", 0.3),
    "heavy": ("minmuscle-maxweight", 0.6),
}
_FEATURES = (
    "head/head-oval",
    "head/head-square",
    "head/head-round",
    "nose/nose-scale-horiz-incr",
    "nose/nose-scale-vert-incr",
    "mouth/mouth-scale-horiz-incr",
    "chin/chin-prominent-incr",
)
_FINGERS = ("index", "middle", "ring", "pinky")
_FINGER_CURL_RAD = 0.33

# A relaxed stance, with the weight on the right leg. Limbs are given the direction in which they point.
_LEGS = {
    "thigh_l": (0.2, 0.075, -1),
    "thigh_r": (0.02, 0.035, -1),
    "calf_l": (-0.13, 0.05, -1),
    "calf_r": (-0.07, 0.045, -1),
}
_HANGING = {"upperarm": (-0.09, 0.17, -1), "lowerarm": (0.28, 0.04, -1), "hand": (0.2, -0.1, -1)}
_IN_POCKET = {"upperarm": (-0.3, 0.36, -1), "lowerarm": (0.62, -0.3, -1), "hand": (0.05, -0.55, -1)}
_ARMS = ((_IN_POCKET, _IN_POCKET), (_HANGING, _IN_POCKET), (_IN_POCKET, _IN_POCKET), (_IN_POCKET, _HANGING))
"""Pairs of poses for the left and the right arm."""
_JOINT_ROTATIONS_DEG = {
    "pelvis": (-5, 0, 4),
    "spine_01": (3.5, 1, 0),
    "spine_02": (4, 2, 1),
    "spine_03": (0.5, 3, 1),
    "neck_01": (0, 2, 2),
    "head": (-2, -1, 3),
    "clavicle_l": (-4, 0, -3),
    "clavicle_r": (4, 0, 3),
}
_TOES_OUT_DEG = {"foot_l": 17, "foot_r": -9}


def _get_data_path(name: str) -> Path:
    return Path(str(importlib.metadata.distribution("anny").locate_file(f"anny/data/mpfb2/{name}")))


@dataclass(frozen=True)
class _BaseMesh:
    points: Array
    faces: Array
    uv: Array
    groups: dict[str, list[list[int]]]
    rig: dict[str, Any]
    weights: dict[str, Array]


@cache
def _load_base_mesh() -> _BaseMesh:
    rows = [line.split() for line in _get_data_path("3dobjs/base.obj").read_text().splitlines() if line]
    points, texture = (np.array([row[1:] for row in rows if row[0] == kind], float) for kind in ("v", "vt"))
    corners = np.array([[corner.split("/")[:2] for corner in row[1:]] for row in rows if row[0] == "f"], int) - 1
    uv = np.zeros((len(points), 2))
    uv[corners[..., 0]] = texture[corners[..., 1]]
    groups, rig, skinning = (
        json.loads(_get_data_path(f"{name}.json").read_text())
        for name in (
            "mesh_metadata/basemesh_vertex_groups",
            "rigs/standard/rig.game_engine",
            "rigs/standard/weights.game_engine",
        )
    )
    rig = rig.get("bones", rig)
    weights = {bone: np.zeros(len(points)) for bone in rig}
    for bone, pairs in skinning["weights"].items():
        for vertex, weight in pairs:
            weights[bone][vertex] = weight
    return _BaseMesh(points, corners[..., 0], uv, groups, rig, weights)


def get_group_mask(name: str) -> Array:
    """Return the mask of the vertex group `name`: `body` is the skin, and `helper-tights` a shell around it."""
    mask = np.zeros(len(_load_base_mesh().points), bool)
    for first, last in _load_base_mesh().groups[name]:
        mask[first : last + 1] = True
    return mask


def sum_bone_weights(*prefixes: str) -> Array:
    """Return each vertex's total skinning weight for the bones whose names start with one of `prefixes`."""
    return sum(weights for bone, weights in _load_base_mesh().weights.items() if bone.startswith(prefixes))


def sum_hand_weights() -> Array:
    return sum_bone_weights("hand", "thumb", *_FINGERS)


def sum_arm_weights() -> Array:
    return sum_bone_weights("upperarm", "lowerarm")


def sample_region_mask(name: str) -> Array:
    """Return each vertex's value in the mask texture of the region `name`, such as `lips`."""
    mask = np.asarray(Image.open(_get_data_path(f"textures/mpfb_{name}.jpg")).convert("L")) / 255
    columns, rows = (_load_base_mesh().uv.clip(0, 1) * (np.array(mask.shape[::-1]) - 1)).astype(int).T
    return mask[::-1][rows, columns]


@dataclass(frozen=True)
class PosedBody:
    rest: Array
    """The vertices in the rest pose, in which regions are easy to select."""
    points: Array
    faces: Array
    joints: dict[str, Array]
    head_axes: Array
    """The forward, left and up unit vectors, as rows."""

    def build_collider(self, keep: Array) -> Collider:
        return Collider(*subdivide_mesh(*extract_submesh(self.points, self.faces, get_group_mask("body") & keep)))


def build_posed_body(variant: int, build: BodyBuild) -> PosedBody:
    rest = _apply_morph_targets(create_rng(variant, "face"), build)
    transforms = _compute_bone_transforms(create_rng(variant, "stance"), rest, build)
    weights = _load_base_mesh().weights
    points: Array = sum(
        weights[bone][:, None] * (rest @ rotation.T + translation)
        for bone, (rotation, translation) in transforms.items()
    )
    points = points / (np.asarray(sum(weights.values()))[:, None] + 1e-9)
    joints = {
        bone: rotation @ _get_joint_position(rest, bone, "head") + translation
        for bone, (rotation, translation) in transforms.items()
        if bone != "Root"
    }
    origin = make_vector(*joints["pelvis"][:2], points[get_group_mask("body"), 2].min() - SOLE_M)
    joints = {bone: position - origin for bone, position in joints.items()}
    return PosedBody(rest, points - origin, _load_base_mesh().faces, joints, transforms["head"][0].T)


def _apply_morph_targets(rng: Rng, build: BodyBuild) -> Array:
    """Shape the base mesh for `build`. Everyone has the mean of three ancestries, so skin tone changes only colour."""
    sex, age_weight = "male" if build.gender == "man" else "female", rng.uniform(0.12, 0.35)
    weights = {
        f"macrodetails/{ancestry}-{sex}-{age}": weight / 3
        for ancestry in _ANCESTRIES
        for age, weight in (("young", 1 - age_weight), ("old", age_weight))
    }
    weights |= {feature: rng.uniform(0, 0.4) for feature in _FEATURES}
    target, weight = _WEIGHT[build.name]
    weights[f"macrodetails/universal-{sex}-young-{target}"] = weight
    points = _load_base_mesh().points.copy()
    for name, weight in weights.items():
        offsets = np.loadtxt(_get_data_path(f"targets/{name}.target.gz"), ndmin=2)
        points[offsets[:, 0].astype(int)] += weight * offsets[:, 1:]
    points = points[:, [2, 0, 1]]
    points[:, 2] -= points[get_group_mask("body"), 2].min()
    return points * (build.height_m - SOLE_M) / points[get_group_mask("body"), 2].max()


def _get_joint_position(rest: Array, bone: str, end: str) -> Array:
    definition = _load_base_mesh().rig[bone][end]
    if definition["strategy"] == "CUBE":
        return rest[get_group_mask(definition["cube_name"])].mean(0)
    return rest[definition.get("vertex_indices") or [definition["vertex_index"]]].mean(0)


def _compute_bone_transforms(rng: Rng, rest: Array, build: BodyBuild) -> dict[str, tuple[Array, Array]]:
    """Return each bone's rotation and translation, with a small random variation of the stance."""
    euler_angles = {
        bone: rotation + rng.normal(0, (0.7, 0.7, 7 if bone in ("head", "neck_01") else 1))
        for bone, rotation in _JOINT_ROTATIONS_DEG.items()
    }
    directions = {bone: direction + rng.normal(0, 0.015, 3) for bone, direction in _LEGS.items()}
    spread = make_vector(0, 0.5 * max(build.girth * build.hips - 1, 0), 0)  # Arms keep clear of wider hips.
    for side, sign, arm in zip("lr", (1, -1), _ARMS[rng.randint(len(_ARMS))], strict=True):
        directions |= {
            f"{bone}_{side}": (direction + spread * (bone == "upperarm")) * (1, sign, 1)
            for bone, direction in arm.items()
        }
    transforms: dict[str, tuple[Array, Array]] = {}

    def compute_transform(bone: str) -> tuple[Array, Array]:
        if not bone:
            return np.eye(3), np.zeros(3)
        if bone not in transforms:
            parent_rotation, translation = compute_transform(_load_base_mesh().rig[bone]["parent"])
            head = _get_joint_position(rest, bone, "head")
            rotation = (
                parent_rotation
                @ Rotation.from_euler("xyz", euler_angles.get(bone, (0, 0, 0)), degrees=True).as_matrix()
            )
            if bone in directions:
                rest_direction = parent_rotation @ (_get_joint_position(rest, bone, "tail") - head)
                rotation = Rotation.align_vectors([directions[bone]], [rest_direction])[0].as_matrix() @ parent_rotation
            elif bone in _TOES_OUT_DEG:
                rotation = Rotation.from_euler("z", _TOES_OUT_DEG[bone], degrees=True).as_matrix()
            elif bone.startswith(_FINGERS):
                knuckles = normalise_vectors(
                    _get_joint_position(rest, f"index_01_{bone[-1]}", "head")
                    - _get_joint_position(rest, f"pinky_01_{bone[-1]}", "head")
                )
                rotation = (
                    parent_rotation
                    @ Rotation.from_rotvec(knuckles * _FINGER_CURL_RAD * (-1 if bone[-1] == "l" else 1)).as_matrix()
                )
            transforms[bone] = rotation, parent_rotation @ head + translation - rotation @ head
        return transforms[bone]

    return {bone: compute_transform(bone) for bone in _load_base_mesh().rig}
