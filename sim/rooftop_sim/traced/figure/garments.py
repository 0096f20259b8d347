"""Trousers and upper garments, extracted from the shell around the body."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from rooftop_sim.spec import Clothes
from rooftop_sim.traced.figure.body import (
    PosedBody,
    get_group_mask,
    sum_arm_weights,
    sum_bone_weights,
    sum_hand_weights,
)
from rooftop_sim.traced.figure.cloth import GarmentFit, generate_creases, simulate_cloth
from rooftop_sim.traced.figure.topology import (
    Collider,
    build_smoothing_matrix,
    compute_border_proximity,
    compute_vertex_normals,
    extract_submesh,
)
from rooftop_sim.traced.materials import build_glossy_bsdf
from rooftop_sim.traced.meshes import SurfaceMesh, build_grid_surface
from rooftop_sim.traced.procedural import (
    Array,
    Rng,
    blend_colours,
    evaluate_gaussian,
    make_vector,
    normalise_vectors,
    sample_noise_3d,
    smoothstep,
)
from rooftop_sim.world.colours import sample_top_colour, sample_trouser_colour

_COTTON = build_glossy_bsdf(0.85, 0.12, sheen=0.25, sheen_tint=0.6)
_NYLON = build_glossy_bsdf(0.52, 0.3)
_LEG_RADII_M = ((0.05, 0.062), (0.45, 0.076), (0.7, 0.088), (0.8, 0.05))
"""A trouser leg's minimum radius at each height."""
_LEG_SECTION = (1, 1.12, 0)
"""Scale factors for a leg's radius, which is horizontal and slightly smaller in width than in depth."""
_KNEE_M, _ANKLE_M, _SEAT_BELOW_HIP_M = 0.5, 0.15, 0.17
_POCKET_FROM_MIDDLE_M, _POCKET_BELOW_HIP_M = 0.088, 0.045
_POCKET_HALF_WIDTH_M, _POCKET_HALF_HEIGHT_M, _POCKET_SLANT = 0.058, 0.062, 0.15
_POUCH_HALF_WIDTH_M, _POUCH_HALF_HEIGHT_M, _POUCH_TAPER = 0.15, 0.08, 0.3
_POUCH_FOOT_M, _POUCH_MIDDLE_M = 0.04, 0.12
"""Heights above the hip."""
_SEAM_M = 0.004


@dataclass(frozen=True)
class _GarmentPattern:
    loose_m: float
    ease: tuple[float, float, float]
    below_hip_m: float
    crease_m: float
    long_sleeves: bool = True


_PATTERNS: dict[Clothes, _GarmentPattern] = {
    "hoodie": _GarmentPattern(0.014, (0.07, 0.07, 0.05), 0.035, 0.004),
    "sweater": _GarmentPattern(0.011, (0.05, 0.05, 0.04), 0.035, 0.003),
    "jacket": _GarmentPattern(0.02, (0.05, 0.05, 0.02), 0.07, 0.004),
    "t-shirt": _GarmentPattern(0.012, (0.06, 0.06, 0.015), 0.05, 0.002, long_sleeves=False),
}


def build_trousers(rng: Rng, body: PosedBody) -> SurfaceMesh:
    base_colour = make_vector(*sample_trouser_colour(rng))
    hip_m, height_m, no_arms = body.joints["pelvis"][2], body.rest[:, 2], sum_arm_weights() + sum_hand_weights() < 0.1
    above_shoes = (height_m > 0.055) & (sum_bone_weights("ball") < 0.02) & (sum_bone_weights("foot") < 0.8)
    fit = GarmentFit(
        gap_m=lambda positions: 0.005 + 0.005 * smoothstep(0.8, 0.15, positions[:, 2]),
        ease=(0.04, 0.04, 0.045),
        pin_weights=lambda positions, faces: np.maximum(
            smoothstep(hip_m - 0.14, hip_m - 0.05, positions[:, 2]), 0.5 * build_smoothing_matrix(faces)[1]
        ),
        reshape=lambda positions: _straighten_trouser_legs(positions, body),
    )
    shell = extract_submesh(
        body.points, body.faces, get_group_mask("helper-tights") & no_arms & above_shoes & (height_m < hip_m + 0.07)
    )
    points, faces = simulate_cloth(rng, *shell, body.build_collider(no_arms & (height_m > 0.05)), fit)
    outward, z, from_middle = compute_vertex_normals(points, faces), points[:, 2], abs(points[:, 1])
    knees, ankles = evaluate_gaussian(z - _KNEE_M, width=0.08), evaluate_gaussian(z - _ANKLE_M, width=0.1)
    seat = evaluate_gaussian(z - hip_m + _SEAT_BELOW_HIP_M, width=0.05)
    knees_ankles_seat = 0.25 + knees + ankles + 0.6 * seat
    folds = knees_ankles_seat * (
        generate_creases(rng, points, (0.1, 0.1, 0.024), 0.35) + generate_creases(rng, points, (0.1, 0.1, 0.03), -0.4)
    )
    across_pocket = from_middle - _POCKET_FROM_MIDDLE_M
    up_pocket = z - hip_m + _POCKET_BELOW_HIP_M - _POCKET_SLANT * across_pocket
    pocket = np.maximum(abs(across_pocket) - _POCKET_HALF_WIDTH_M, abs(up_pocket) - _POCKET_HALF_HEIGHT_M)
    behind = outward[:, 0] < 0
    pocket_seam, side_seam = evaluate_gaussian(pocket, _SEAM_M) * behind, evaluate_gaussian(outward[:, 0], width=0.07)
    middle_seam = evaluate_gaussian(from_middle, _SEAM_M) * (z > hip_m - 0.15)
    seams = pocket_seam + middle_seam + 0.5 * side_seam
    weave = 0.12 * sample_noise_3d(rng, points, (0.006, 0.006, 0.04)) + 0.12 * sample_noise_3d(rng, points, 0.05)
    faded = 0.45 * smoothstep(0.5, 1, abs(outward[:, 0])) * smoothstep(0.2, 0.6, z) + 0.4 * folds + weave
    colours = (base_colour + faded[:, None] * (0.012 + 0.5 * np.minimum(base_colour, 0.06))) * (
        1 - 0.45 * seams.clip(0, 1)
    )[:, None]
    relief_m = 0.007 * folds * smoothstep(hip_m - 0.03, hip_m - 0.12, z) + 0.002 * (pocket < 0) * behind
    return SurfaceMesh(points + outward * relief_m[:, None], faces, colours, _COTTON)


def _straighten_trouser_legs(points: Array, body: PosedBody) -> Array:
    """Move `points` outward, so that the legs hang as tubes and do not follow the knee and the calf."""
    offsets = []
    for side in "lr":
        leg = np.array([body.joints[f"{bone}_{side}"] for bone in ("foot", "calf", "thigh")])
        leg[1, 0] -= 0.022
        offsets.append(points - np.stack([np.interp(points[:, 2], leg[:, 2], axis) for axis in leg.T], 1))
    left, right = offsets
    on_left = np.linalg.norm(left, axis=1) < np.linalg.norm(right, axis=1)
    offset = np.where(on_left[:, None], left, right) * _LEG_SECTION
    deficit_m = np.interp(points[:, 2], *np.transpose(_LEG_RADII_M)) - np.linalg.norm(offset, axis=1)
    return points + 0.5 * normalise_vectors(offset) * np.maximum(deficit_m, 0)[:, None]


def build_upper_garment(rng: Rng, body: PosedBody, kind: Clothes) -> list[SurfaceMesh]:
    """Return the garment, followed by its hood or collar."""
    base_colour, pattern = make_vector(*sample_top_colour(rng)), _PATTERNS[kind]
    points, faces = _drape_torso_cloth(rng, body, pattern)
    outward, hem, z = compute_vertex_normals(points, faces), compute_border_proximity(faces, 70), points[:, 2]
    hip_m, neck = body.joints["pelvis"][2], body.joints["neck_01"]
    folds = generate_creases(rng, points, (0.09, 0.09, 0.03), 0.5) * smoothstep(neck[2] - 0.1, hip_m + 0.2, z)
    folds += 0.7 * generate_creases(rng, points, (0.08, 0.04, 0.16), 0.8)
    sleeve, smoothing = (
        sum_arm_weights()[get_group_mask("body")][cKDTree(body.points[get_group_mask("body")]).query(points)[1]],
        build_smoothing_matrix(faces)[0],
    )
    for _ in range(25):
        sleeve = smoothing @ sleeve
    seams = evaluate_gaussian(hem - (0.16 if pattern.long_sleeves else 0.45), 0.05) + evaluate_gaussian(
        sleeve - 0.55, 0.035
    )
    relief_m, shade = pattern.crease_m * folds * (1 - hem) - 0.002 * seams, 1 - 0.3 * seams
    shade += 0.05 * sample_noise_3d(rng, points, 0.04) + 0.06 * rng.normal(size=len(points))
    across_m = points[:, 1] - neck[1] * smoothstep(hip_m, neck[2], z)
    front = (outward[:, 0] > 0.3) & (sleeve < 0.3)
    if kind == "jacket":
        quilting = abs(np.sin(np.pi * z / 0.085)) ** 0.6
        relief_m += 0.007 * quilting * (1 - hem)
        shade *= (0.7 + 0.3 * quilting) * (1 - 0.8 * evaluate_gaussian(across_m, 0.005) * front)
    elif kind == "sweater":
        shade *= 1 + 0.16 * sample_noise_3d(rng, points, (0.007, 0.007, 0.05)) - 0.15 * (hem > 0.16)
    elif kind == "hoodie":
        beside_pouch = abs(across_m) - _POUCH_HALF_WIDTH_M + _POUCH_TAPER * (z - hip_m - _POUCH_FOOT_M)
        pouch = np.maximum(beside_pouch, abs(z - hip_m - _POUCH_MIDDLE_M) - _POUCH_HALF_HEIGHT_M)
        relief_m += 0.005 * smoothstep(0.003, -0.003, pouch) * front
        shade *= 1 - 0.3 * evaluate_gaussian(pouch, _SEAM_M) * front - 0.12 * (hem > 0.16)
    points = points + outward * relief_m[:, None]
    garment = SurfaceMesh(points, faces, base_colour * shade[:, None], _NYLON if kind == "jacket" else _COTTON)
    if kind == "hoodie":
        return [garment, _build_hood(rng, neck, Collider(points, faces), base_colour)]
    return [garment, _build_collar(body, garment, 0.045 if kind == "jacket" else 0.006, base_colour)]


def _drape_torso_cloth(rng: Rng, body: PosedBody, pattern: _GarmentPattern) -> tuple[Array, Array]:
    hip_m, neck_m = body.joints["pelvis"][2], body.joints["neck_01"][2]
    elbow_m = max(body.joints["lowerarm_l"][2], body.joints["lowerarm_r"][2])
    sleeves = (
        sum_hand_weights() < 0.3
        if pattern.long_sleeves
        else (sum_arm_weights() + sum_hand_weights() < 0.5) | (body.points[:, 2] > elbow_m + 0.04)
    )
    above_hem = (sum_arm_weights() > 0.1) | (body.rest[:, 2] > hip_m - pattern.below_hip_m)
    keep = get_group_mask("helper-tights") & sleeves & above_hem & (sum_bone_weights("neck", "head") < 0.55)
    fit = GarmentFit(
        gap_m=lambda positions: (
            0.008
            + pattern.loose_m * smoothstep(neck_m - 0.06, neck_m - 0.36, positions[:, 2])
            + 0.006 * smoothstep(hip_m + 0.16, hip_m + 0.06, positions[:, 2])
        ),
        ease=pattern.ease,
        pin_weights=lambda positions, faces: np.maximum(
            compute_border_proximity(faces, 14), 0.7 * smoothstep(neck_m - 0.1, neck_m - 0.02, positions[:, 2])
        ),
    )
    return simulate_cloth(
        rng, *extract_submesh(body.points, body.faces, keep), body.build_collider(sum_hand_weights() < 0.9), fit
    )


def _build_collar(body: PosedBody, garment: SurfaceMesh, height_m: float, base_colour: Array) -> SurfaceMesh:
    """Build a band of `height_m` on the neckline of `garment`."""
    neck = body.joints["neck_01"]
    rim = garment.points[build_smoothing_matrix(garment.faces)[1] & (garment.points[:, 2] > neck[2] - 0.12)]
    centre, angles = rim.mean(0), np.linspace(-np.pi, np.pi, 73)
    bearing = np.arctan2(rim[:, 1] - centre[1], rim[:, 0] - centre[0])
    ring = np.stack([np.interp(angles, bearing, axis, period=2 * np.pi) for axis in rim.T], 1)
    outward = normalise_vectors((ring - centre) * (1, 1, 0))
    section = ((0.012, -0.008), (0.007, 0.5 * height_m), (0.004, height_m), (-0.001, height_m), (-0.004, -0.006))
    return build_grid_surface(
        np.stack([ring + out * outward + (0, 0, up) for out, up in section]), 0.85 * base_colour, garment.material
    )


def _build_hood(rng: Rng, neck: Array, back: Collider, base_colour: Array) -> SurfaceMesh:
    """Build a hood that lies on `back`: a rim around the neck, and a slumped pouch below it."""
    angle, down = np.meshgrid(np.linspace(-2.8, 2.8, 100), np.linspace(0, 1, 60))
    behind = np.cos((angle / 1.25).clip(-1.57, 1.57)) ** 0.9
    radius_m = 0.068 + 0.04 * np.sin(np.minimum(down * 2.2, 1) * np.pi / 2)
    rim_m = 0.045 * np.cos(angle / 1.4) - 0.03 + 0.045 * np.sin(np.pi * np.minimum(down * 2.5, 1)) * (1 - down)
    z = rim_m - down**1.5 * (0.02 + 0.15 * behind)
    hood = build_grid_surface(
        neck + np.stack([0.014 - np.cos(angle) * radius_m, np.sin(angle) * radius_m, z], -1), base_colour, _COTTON
    )
    points, smoothing = hood.points, build_smoothing_matrix(hood.faces)[0]
    bulk_m = (0.003 + 0.034 * np.sin(np.pi * down**1.4).clip(0) ** 0.6 * (0.35 + 0.65 * behind)).ravel()
    for _ in range(30):
        points = smoothing @ blend_colours(
            points, back.resolve_penetration(points, bulk_m), smoothstep(0.1, 0.35, down.ravel())
        )
    points[:, 0] -= 0.007 * generate_creases(rng, points, (0.08, 0.09, 0.04), 0.4) - 0.003 * evaluate_gaussian(
        angle.ravel(), 0.04
    )
    return SurfaceMesh(points, hood.faces, base_colour * (1 + 0.06 * rng.normal(size=(len(points), 1))), _COTTON)
