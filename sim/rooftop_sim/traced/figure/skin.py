"""Exposed skin, facial colouring and eyes."""

import numpy as np

from rooftop_sim.spec import Gender, SkinTone
from rooftop_sim.traced.figure.body import (
    PosedBody,
    get_group_mask,
    sample_region_mask,
    sum_arm_weights,
    sum_bone_weights,
    sum_hand_weights,
)
from rooftop_sim.traced.figure.topology import extract_submesh, subdivide_mesh
from rooftop_sim.traced.materials import build_glossy_bsdf
from rooftop_sim.traced.meshes import SurfaceMesh, build_grid_surface
from rooftop_sim.traced.procedural import (
    Array,
    Rng,
    blend_colours,
    evaluate_gaussian,
    make_vector,
    sample_noise_3d,
    smoothstep,
)
from rooftop_sim.world.colours import SKIN_COLOURS

_FLUSH, _LIPS = make_vector(1.0, 0.76, 0.76), make_vector(0.8, 0.55, 0.6)
"""Multipliers of the skin colour where blood shows through."""
_HAIRLINE_M = (
    (0, 0.185),
    (0.05, 0.18),
    (0.075, 0.14),
    (0.09, 0.095),
    (0.125, 0.095),
    (0.135, 0.125),
    (0.15, 0.09),
    (0.17, 0.055),
    (0.22, 0.045),
)
"""How far below the crown the hair ends, at each distance from the back of the head."""
_EYEBALL_M = 0.0135
_EYE = (
    (0, (0.004,) * 3),
    (0.17, (0.004,) * 3),
    (0.2, (0.05, 0.025, 0.012)),
    (0.46, (0.025, 0.014, 0.008)),
    (0.54, (0.45, 0.4, 0.37)),
    (np.pi, (0.4, 0.28, 0.25)),
)
"""Pupil, iris and white: the colour at each angle from the line of sight."""


def build_exposed_skin(
    rng: Rng, body: PosedBody, tone: SkinTone, gender: Gender, hair_colour: Array
) -> tuple[SurfaceMesh, Array]:
    """Return the surface of the head, neck and arms, and each vertex's scalp weight."""
    near_neck = np.linalg.norm(body.points - body.joints["neck_01"], axis=1) < 0.12
    is_exposed = get_group_mask("body") & (
        (sum_bone_weights("head", "neck") + sum_arm_weights() + sum_hand_weights() > 0.25) | near_neck
    )
    attributes = np.c_[
        body.points,
        body.rest,
        sum_bone_weights("head", "neck"),
        sample_region_mask("lips"),
        sample_region_mask("ears") + 0.6 * sum_hand_weights(),
    ]
    attributes, faces = subdivide_mesh(*extract_submesh(attributes, body.faces, is_exposed))
    points, rest, (head_weight, lips, translucency) = attributes[:, :3], attributes[:, 3:6], attributes[:, 6:].T
    skull = body.rest[get_group_mask("body") & (sum_bone_weights("head") > 0.5)]
    below_crown_m, from_back_m = skull[:, 2].max() - rest[:, 2], rest[:, 0] - skull[:, 0].min()
    scalp = smoothstep(0.008, -0.012, below_crown_m - np.interp(from_back_m, *np.transpose(_HAIRLINE_M)))
    scalp *= (head_weight > 0.5) * (translucency < 0.2)

    eye = body.rest[get_group_mask("helper-l-eye")].mean(0)
    ahead, aside, above = (np.c_[rest[:, 0], abs(rest[:, 1]), rest[:, 2]] - eye).T
    face = (head_weight > 0.5) * smoothstep(-0.04, -0.015, ahead)
    cheeks = evaluate_gaussian(np.hypot(aside - 0.012, above + 0.035), 0.022) + evaluate_gaussian(
        np.hypot(rest[:, 1], above + 0.035), 0.014
    )
    base = make_vector(*SKIN_COLOURS[tone])
    mottle = (
        sample_noise_3d(rng, rest, 0.02)[:, None] * (0.03, 0.06, 0.06)
        + 0.04 * sample_noise_3d(rng, rest, 0.004)[:, None]
    )
    colours = blend_colours(base, base * _FLUSH, 0.7 * face * cheeks + 0.6 * translucency) * (1 + mottle)
    colours = blend_colours(colours, base * _LIPS, lips * (0.65 if gender == "man" else 0.95))
    colours *= 1 - 0.3 * (face * evaluate_gaussian(np.hypot(aside / 1.4, above + 0.001), 0.014))[:, None]  # the sockets
    lashes = evaluate_gaussian(aside, 0.016) * evaluate_gaussian(above - 0.0035, 0.003)
    arch_m = 0.0185 - 9 * (aside - 0.008) ** 2
    brows = (
        smoothstep(-0.024, -0.016, aside)
        * smoothstep(0.031, 0.018, aside)
        * evaluate_gaussian(above - arch_m, 0.0046 if gender == "man" else 0.0034)
    )
    jaw = (
        smoothstep(-0.045, -0.06, above - 0.35 * aside.clip(0))
        * smoothstep(-0.14, -0.115, above)
        * smoothstep(-0.075, -0.05, ahead)
    )
    stubble = rng.uniform(0.15, 0.6) * (gender == "man") * jaw * (head_weight > 0.5) * (1 - lips)
    hair_coverage = face * (1.1 * brows + 0.8 * lashes) + stubble * rng.uniform(0.6, 1.3, len(rest)) + 0.92 * scalp
    return SurfaceMesh(
        points,
        faces,
        blend_colours(colours, 0.6 * hair_colour, hair_coverage.clip(0, 0.95)),
        build_glossy_bsdf(0.5, 0.28),
    ), scalp


def build_eyes(body: PosedBody) -> list[SurfaceMesh]:
    polar, azimuth = np.meshgrid(np.pi * np.linspace(0.03, 0.99, 48) ** 2, np.linspace(0, 2 * np.pi, 25), indexing="ij")
    sphere = (
        np.stack([np.cos(polar), np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth)], -1) @ body.head_axes
    )
    angles, shades = zip(*_EYE, strict=True)
    colours = np.stack([np.interp(polar, angles, channel) for channel in np.transpose(shades)], -1)
    centres = (body.points[get_group_mask(f"helper-{side}-eye")].mean(0) for side in "lr")
    return [
        build_grid_surface(centre + _EYEBALL_M * sphere, colours, build_glossy_bsdf(0.12, 0.5)) for centre in centres
    ]
