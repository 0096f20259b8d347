"""The rigid bodies: the site, the target, the bystander and the robot."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rooftop_sim.bullet import BulletClient
from rooftop_sim.spec import PARAPET_DEPTH_M, SceneSpec
from rooftop_sim.world import robot, skeleton, variant
from rooftop_sim.world.layout import (
    PARAPET_HEIGHT_M,
    RAIL_RADIUS_M,
    ROOF_DEPTH_M,
    ROOF_HALF_WIDTH_M,
    Placement,
    Point,
    Pose,
    compute_crate_size_m,
)
from rooftop_sim.world.skeleton import Bone

CRATE_KG = 40.0

_SLAB_M = 0.22
_IDENTITY_ROTATION = (0, 0, 0, 1)
_FRICTION = {"crate": 0.45, "foot": 0.8}
_CLOTH_FRICTION = 0.5
_STANDING_NM_PER_KG = 2.5
_LIMP_NM_PER_KG = 0.03
_STANDING_GAIN_PER_S = 24.0
_FOOTING_LOST_BEYOND_M = 0.1
_ARMS_KG = 4.0
_PALMS_SIZE_M: Point = (0.06, 0.3, 0.14)


def _create_box_shape(client: BulletClient, size: Point, centre: Point = (0, 0, 0)) -> int:
    half = [length / 2 for length in size]
    return int(client.createCollisionShape(client.GEOM_BOX, halfExtents=half, collisionFramePosition=centre))


def _create_static_body(client: BulletClient, shape: int, position: Point, friction: float = 1.0) -> int:
    body = client.createMultiBody(0, shape, basePosition=position)
    client.changeDynamics(body, -1, lateralFriction=friction)
    return int(body)


@dataclass(frozen=True)
class SiteBodies:
    """The body ids of the surfaces that support the target, and of the street."""

    supports: frozenset[int]
    street: int


def build_roof_and_street_bodies(client: BulletClient, spec: SceneSpec) -> SiteBodies:
    """Create the roof, its wall, the rail or parapet, and the street. The rail's balusters are one rigid panel."""
    width_m, middle_m = 2 * ROOF_HALF_WIDTH_M, -ROOF_DEPTH_M / 2
    supports = {
        _create_static_body(
            client, _create_box_shape(client, (ROOF_DEPTH_M, width_m, _SLAB_M)), (middle_m, 0, -_SLAB_M / 2)
        )
    }
    wall = _create_box_shape(client, (ROOF_DEPTH_M, width_m, spec.height_m - _SLAB_M))
    _create_static_body(client, wall, (middle_m, 0, -(spec.height_m + _SLAB_M) / 2))
    if spec.rail_height_m:
        panel = _create_box_shape(client, (2 * RAIL_RADIUS_M, width_m, spec.rail_height_m))
        supports.add(_create_static_body(client, panel, (-RAIL_RADIUS_M, 0, spec.rail_height_m / 2), friction=0.6))
    if spec.roof == "plant":
        parapet = _create_box_shape(client, (PARAPET_DEPTH_M, width_m, PARAPET_HEIGHT_M))
        supports.add(_create_static_body(client, parapet, (-PARAPET_DEPTH_M / 2, 0, PARAPET_HEIGHT_M / 2)))
    street = _create_static_body(client, _create_box_shape(client, (400, 400, 4)), (0, 0, -spec.height_m - 2))
    return SiteBodies(frozenset(supports), street)


def _sort_depth_first(bones: list[Bone], parent: str | None = None) -> list[Bone]:
    """Sort `bones` depth first, which is how PyBullet numbers links regardless of the input order."""
    ordered = []
    for bone in bones:
        if bone.parent == parent:
            ordered += [bone, *_sort_depth_first(bones, bone.name)]
    return ordered


def _subtract_points(a: Point, b: Point) -> Point:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


class ArticulatedBody:
    """A jointed figure that holds its pose until `relax_joints` is called, or a crate."""

    def __init__(
        self,
        client: BulletClient,
        spec: SceneSpec,
        placement: Placement,
        *,
        crate: bool,
        mass_kg: float | None,
        rate_hz: int,
    ) -> None:
        self._client = client
        if crate:
            size = compute_crate_size_m(spec)
            centre = (0, 0, size[2] / 2)
            self._bones, default_mass_kg = [Bone("crate", None, centre, centre, size, 1, (0, 0))], CRATE_KG
        else:
            build = variant.resolve_body_build(spec)
            self._bones, default_mass_kg = _sort_depth_first(skeleton.build_bones(build)), build.mass_kg
        self.mass_kg = mass_kg or default_mass_kg
        self._joints = list(range(len(self._bones) - 1))
        self._feet = [index for index, bone in enumerate(self._bones) if bone.name.endswith("foot")]
        self.leg_links = [
            link for link in self._joints if self._bones[link + 1].name.endswith(("thigh", "shin", "foot"))
        ]
        self.body_id = self._create_multibody(placement.compute_pose(self._bones[0].pivot))
        self.is_standing = bool(self._joints)
        for link, bone in enumerate(self._bones, start=-1):
            friction = _FRICTION.get(bone.name.rpartition("_")[2], _CLOTH_FRICTION)
            client.changeDynamics(self.body_id, link, lateralFriction=friction, linearDamping=0, angularDamping=0)
            if link >= 0:
                low, high = bone.range_rad
                client.changeDynamics(self.body_id, link, jointLowerLimit=low, jointUpperLimit=high)
                client.setJointMotorControl2(
                    self.body_id,
                    link,
                    client.POSITION_CONTROL,
                    targetPosition=0,
                    force=_STANDING_NM_PER_KG * self.mass_kg,
                    positionGain=_STANDING_GAIN_PER_S / rate_hz,  # PyBullet's gain is per step.
                )

    def _create_multibody(self, pose: Pose) -> int:
        root, *links = self._bones
        names = [bone.name for bone in self._bones]
        parents = [names.index(str(bone.parent)) for bone in links]
        link_count = len(links)
        body = self._client.createMultiBody(
            baseMass=root.mass_fraction * self.mass_kg,
            baseCollisionShapeIndex=self._create_bone_shape(root),
            basePosition=pose.position,
            baseOrientation=pose.rotation,
            baseInertialFramePosition=_subtract_points(root.centre, root.pivot),
            linkMasses=[bone.mass_fraction * self.mass_kg for bone in links],
            linkCollisionShapeIndices=[self._create_bone_shape(bone) for bone in links],
            linkVisualShapeIndices=[-1] * link_count,
            linkPositions=[
                _subtract_points(link_bone.pivot, self._bones[parent_index].pivot)
                for link_bone, parent_index in zip(links, parents, strict=True)
            ],
            linkOrientations=[_IDENTITY_ROTATION] * link_count,
            linkInertialFramePositions=[_subtract_points(bone.centre, bone.pivot) for bone in links],
            linkInertialFrameOrientations=[_IDENTITY_ROTATION] * link_count,
            linkParentIndices=parents,
            linkJointTypes=[self._client.JOINT_REVOLUTE] * link_count,
            linkJointAxis=[(0, 1, 0)] * link_count,
        )
        return int(body)

    def _create_bone_shape(self, bone: Bone) -> int:
        centre = _subtract_points(bone.centre, bone.pivot)
        if bone.name.endswith(("crate", "foot", "torso", "pelvis")):
            return _create_box_shape(self._client, bone.size, centre)
        depth, breadth, length = bone.size
        radius = (depth + breadth) / 4
        shape = self._client.createCollisionShape(
            self._client.GEOM_CAPSULE, radius=radius, height=length - 2 * radius, collisionFramePosition=centre
        )
        return int(shape)

    def get_link_states(self) -> list[Any]:
        """Return each link's state, a tuple that starts with its centre of mass and its rotation."""
        root = self._client.getBasePositionAndOrientation(self.body_id)
        if not self._joints:
            return [root]
        return [root, *self._client.getLinkStates(self.body_id, self._joints, computeForwardKinematics=True)]

    def compute_centre_of_mass(self, links: list[Any]) -> Point:
        """Return the body's centre of mass, given the link states `links`."""
        x = y = z = 0.0
        for bone, link in zip(self._bones, links, strict=True):
            x += bone.mass_fraction * link[0][0]
            y += bone.mass_fraction * link[0][1]
            z += bone.mass_fraction * link[0][2]
        return x, y, z

    def is_losing_footing(self, links: list[Any], centre: Point) -> bool:
        """Return whether the body is still standing although `centre` is well beyond its toes or heels."""
        if not self.is_standing:
            return False
        feet_m: float = sum(links[index][0][0] for index in self._feet) / len(self._feet)
        return abs(centre[0] - feet_m) - self._bones[self._feet[0]].size[0] / 2 > _FOOTING_LOST_BEYOND_M

    def relax_joints(self) -> None:
        """Replace the joints' position control with a small friction torque."""
        self.is_standing = False
        forces = [_LIMP_NM_PER_KG * self.mass_kg] * len(self._joints)
        self._client.setJointMotorControlArray(self.body_id, self._joints, self._client.VELOCITY_CONTROL, forces=forces)

    def compute_min_x_m(self) -> float:
        """Return the x coordinate of the point nearest to the robot."""
        return float(min(self._client.getAABB(self.body_id, link)[0][0] for link in (-1, *self._joints)))

    def get_link_poses(self) -> dict[str, Pose]:
        """Return the pose of each link's mesh, by link name."""
        poses = {}
        for bone, (centre, rotation, *_) in zip(self._bones, self.get_link_states(), strict=True):
            pivot, _ = self._client.multiplyTransforms(
                centre, rotation, np.subtract(bone.pivot, bone.centre), _IDENTITY_ROTATION
            )
            poses[bone.name] = Pose(pivot, rotation)
        return poses


class Pusher:
    """The robot's collision model: a fixed base, and frictionless palms on one force-limited prismatic joint."""

    PALMS_LINK = 0

    def __init__(self, client: BulletClient, x_m: float, crouch_m: float) -> None:
        self._client = client
        hull = client.createCollisionShapeArray(
            [client.GEOM_BOX] * 2,
            halfExtents=[(robot.BASE_HALF_LENGTH_M, 0.27, 0.15), (0.12, 0.2, 0.85 - crouch_m / 2)],
            collisionFramePositions=[(0, 0, 0.17), (0, 0, 0.87 - crouch_m / 2)],
        )
        self.body_id: int = client.createMultiBody(
            0,
            hull,
            basePosition=(x_m, 0, 0),
            linkMasses=[_ARMS_KG],
            linkCollisionShapeIndices=[_create_box_shape(client, _PALMS_SIZE_M)],
            linkVisualShapeIndices=[-1],
            linkPositions=[(robot.READY_M - _PALMS_SIZE_M[0] / 2, 0, robot.PUSH_HEIGHT_M - crouch_m)],
            linkOrientations=[_IDENTITY_ROTATION],
            linkInertialFramePositions=[(0, 0, 0)],
            linkInertialFrameOrientations=[_IDENTITY_ROTATION],
            linkParentIndices=[0],
            linkJointTypes=[client.JOINT_PRISMATIC],
            linkJointAxis=[(1, 0, 0)],
        )
        client.changeDynamics(self.body_id, -1, linearDamping=0, angularDamping=0)
        client.changeDynamics(self.body_id, self.PALMS_LINK, lateralFriction=0)

    def disable_palm_collisions(self, body_id: int) -> None:
        """Let the palms pass through `body_id`, since they fit between the rail's bars."""
        self._client.setCollisionFilterPair(self.body_id, body_id, self.PALMS_LINK, -1, 0)

    def disable_leg_collisions(self, target: ArticulatedBody) -> None:
        """Let the legs of `target` pass through the robot, which would otherwise trap them behind a low rail."""
        for link in target.leg_links:
            for robot_link in (-1, self.PALMS_LINK):
                self._client.setCollisionFilterPair(self.body_id, target.body_id, robot_link, link, 0)

    def set_position(self, x_m: float) -> None:
        """Teleport the robot to `x_m` on its track."""
        self._client.resetBasePositionAndOrientation(self.body_id, (x_m, 0, 0), _IDENTITY_ROTATION)

    def get_arm_state(self) -> tuple[float, float]:
        """Return the arms' extension in metres and their speed in metres per second."""
        reach_m, speed_m_s, *_ = self._client.getJointState(self.body_id, self.PALMS_LINK)
        return reach_m, speed_m_s

    def set_arm_velocity(self, speed_m_s: float, force_n: float) -> None:
        """Set the arms' target speed, which they reach only if `force_n` is sufficient."""
        self._client.setJointMotorControl2(
            self.body_id, self.PALMS_LINK, self._client.VELOCITY_CONTROL, targetVelocity=speed_m_s, force=force_n
        )
