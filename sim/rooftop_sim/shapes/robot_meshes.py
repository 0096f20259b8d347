"""The robot's meshes: a wheeled base, a body on a column, and two arms that lie along +x."""

from rooftop_sim.shapes.figure import STEEL, LevelOfDetail
from rooftop_sim.shapes.mesh import Mesh, build_capsule, build_ellipsoid, build_loft, merge_meshes
from rooftop_sim.world.robot import ARM_LINK_M, BASE_HALF_LENGTH_M, SHOULDER
from rooftop_sim.world.variant import Colour

SHELL: Colour = (236, 238, 242)
RUBBER: Colour = (40, 42, 48)
GLOW: Colour = (40, 170, 230)

_FINGERS = ((-0.031, -0.1, 0.082), (-0.01, -0.03, 0.09), (0.011, 0.04, 0.084), (0.031, 0.13, 0.068))
"""Each finger's offset across the left hand, its splay and its length."""


def _build_shell(profile: list[tuple[float, float, float]], colour: Colour, detail: LevelOfDetail) -> Mesh:
    return detail.build_smooth_surface([(z, 0, 0, depth, breadth) for z, depth, breadth in profile], colour, square=0.6)


def _build_base(detail: LevelOfDetail) -> Mesh:
    half = BASE_HALF_LENGTH_M
    hull = [(0.07, 0, 0), (0.07, half - 0.02, 0.2), (0.14, half, 0.22), (0.28, half - 0.02, 0.2), (0.35, 0.11, 0.11)]
    parts = [
        _build_shell([*hull, (0.6, 0.085, 0.085), (0.61, 0, 0)], SHELL, detail),
        build_capsule((0, 0, 0.55), (0, 0, 1.0), 0.058, RUBBER, detail.sides),
    ]
    tyre = [(z, 0.0, 0.0, r, r) for z, r in ((-0.035, 0), (-0.035, 0.09), (-0.02, 0.11), (0.02, 0.11), (0.035, 0.09))]
    wheel = merge_meshes(
        [
            build_loft([*tyre, (0.035, 0, 0, 0, 0)], RUBBER, 14),
            build_ellipsoid((0, 0, 0), (0.06, 0.06, 0.048), STEEL, 8),
        ]
    )
    parts += [wheel.rotate_about_axis("x", 90).translate((x, y, 0.11)) for x in (-0.16, 0.16) for y in (-0.24, 0.24)]
    return merge_meshes(parts)


def _build_torso(detail: LevelOfDetail) -> Mesh:
    chest = [(0.95, 0, 0), (0.96, 0.08, 0.1), (1.1, 0.09, 0.12), (1.3, 0.12, 0.18), (1.44, 0.1, 0.18), (1.47, 0, 0)]
    return merge_meshes(
        [
            _build_shell(chest, SHELL, detail),
            build_capsule((0, 0, 1.45), (0, 0, 1.56), 0.04, RUBBER, detail.small_part_side_count),
            build_ellipsoid((0, 0, 1.64), (0.11, 0.1, 0.115), SHELL, detail.sides + 2, square=0.3),
            build_ellipsoid((0.045, 0, 1.645), (0.078, 0.092, 0.048), RUBBER, detail.sides, square=0.3),
            build_ellipsoid((0.112, 0, 1.32), (0.014, 0.05, 0.02), GLOW, detail.sides),
            *(build_ellipsoid((0.108, y, 1.648), 0.015, GLOW, 6) for y in (-0.04, 0.04)),
            *(
                build_ellipsoid((0, side * (SHOULDER[1] - 0.01), SHOULDER[2]), 0.066, RUBBER, detail.sides)
                for side in (1, -1)
            ),
        ]
    )


def _build_hand(detail: LevelOfDetail) -> Mesh:
    palm = [(0.005, 0, 0), (0.01, 0.018, 0.028), (0.05, 0.02, 0.044), (0.1, 0.014, 0.045), (0.104, 0, 0)]
    parts = [
        _build_shell(palm, SHELL, detail).rotate_about_axis("y", 90),
        build_ellipsoid((0, 0, 0), 0.026, RUBBER, 2 * detail.small_part_side_count),
        *_build_finger((0.035, -0.036), (0.046, -0.056), 2, detail),
    ]
    for y_m, splay, length_m in _FINGERS:
        parts += _build_finger((0.106, y_m), (length_m, splay * length_m), 3, detail)
    if detail.smooth:
        parts.append(build_ellipsoid((0.058, 0, 0.016), (0.028, 0.026, 0.006), STEEL, detail.sides, square=0.8))
        parts.append(build_ellipsoid((0.058, 0, 0.021), (0.008, 0.008, 0.003), GLOW, detail.small_part_side_count))
    return merge_meshes(parts)


def _build_finger(
    root: tuple[float, float], span: tuple[float, float], segment_count: int, detail: LevelOfDetail
) -> list[Mesh]:
    def compute_point(fraction: float) -> tuple[float, float, float]:
        return root[0] + span[0] * fraction, root[1] + span[1] * fraction, -0.02 * fraction**2

    if not detail.smooth:
        return [build_capsule(compute_point(0), compute_point(1), 0.01, SHELL, detail.small_part_side_count)]
    parts = []
    for index in range(segment_count):
        parts.append(
            build_ellipsoid(compute_point(index / segment_count), 0.0098, RUBBER, detail.small_part_side_count)
        )
        parts.append(
            build_capsule(
                compute_point((index + 0.36) / segment_count),
                compute_point((index + 0.72) / segment_count),
                0.0095,
                SHELL,
                detail.small_part_side_count,
            )
        )
    return parts


def build_robot_meshes(detail: LevelOfDetail) -> dict[str, Mesh]:
    """Return the robot's meshes by part name."""
    upper_arm = build_capsule((0.06, 0, 0), (ARM_LINK_M - 0.07, 0, 0), 0.048, SHELL, detail.sides, 0.85)
    forearm = [
        build_ellipsoid((0, 0, 0), 0.046, RUBBER, detail.sides),
        build_capsule((0.07, 0, 0), (ARM_LINK_M - 0.065, 0, 0), 0.044, SHELL, detail.sides, 0.75),
        build_capsule((ARM_LINK_M - 0.07, 0, 0), (ARM_LINK_M, 0, 0), 0.021, STEEL, detail.small_part_side_count),
    ]
    meshes = {"base": _build_base(detail), "body": _build_torso(detail)}
    for name, mesh in (("upper_arm", upper_arm), ("forearm", merge_meshes(forearm)), ("hand", _build_hand(detail))):
        meshes |= {f"left_{name}": mesh, f"right_{name}": mesh.scale((1, -1, 1))}
    return meshes
